package wire

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"
)

const (
	// maxSocketPath is the longest path that macOS can bind; Linux allows four bytes more.
	maxSocketPath = 103
	// watchPeriod is how soon a socket that was removed is made again. Clients wait far longer.
	watchPeriod = 200 * time.Millisecond
)

// A listener is a socket in a private folder, which outlives cleaners of temporary files and shortages of descriptors.
type listener struct {
	Path string

	mu     sync.Mutex
	closed bool
	socket *net.UnixListener
	// spare is given up to accept a client when no descriptor is left, so that it can be told.
	spare *os.File
}

// Listen uses the first temporary folder in which a socket can be made.
func Listen() (*listener, error) {
	var failures []error
	for _, parent := range []string{os.TempDir(), "/tmp", "/var/tmp"} {
		l, err := listenIn(parent)
		if err == nil {
			return l, nil
		}
		failures = append(failures, err)
	}
	return nil, fmt.Errorf("no temporary folder takes a socket, so set TMPDIR to one that does: %w", errors.Join(failures...))
}

func listenIn(parent string) (*listener, error) {
	parent, err := filepath.Abs(parent)
	if err != nil {
		return nil, err
	}
	if len(parent+"/samplestore-4294967295/socket") > maxSocketPath {
		return nil, fmt.Errorf("%s is too long a path", parent)
	}
	folder, err := os.MkdirTemp(parent, "samplestore-")
	if err != nil {
		return nil, err
	}
	l := &listener{Path: filepath.Join(folder, "socket")}
	if err := l.bind(); err != nil {
		return nil, errors.Join(err, os.Remove(folder))
	}
	return l, nil
}

// bind makes the socket, and its folder if that is missing.
func (l *listener) bind() error {
	folder := filepath.Dir(l.Path)
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	if !isPrivate(folder) {
		return fmt.Errorf("%s is not a folder private to this user", folder)
	}
	socket, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: l.Path})
	if err != nil {
		return err
	}
	socket.SetUnlinkOnClose(false) // the path may be its successor's by then
	if l.socket != nil {
		_ = l.socket.Close()
	}
	l.socket = socket
	return nil
}

// Accept waits for a client. It returns nil once the listener is closed.
func (l *listener) Accept() *net.UnixConn {
	for short := false; ; {
		socket := l.prepare(short)
		if socket == nil {
			return nil
		}
		_ = socket.SetDeadline(time.Now().Add(watchPeriod)) // it fails only if the next line will
		client, err := socket.AcceptUnix()
		if err == nil {
			return client
		}
		failed := !errors.Is(err, os.ErrDeadlineExceeded)
		if failed && short {
			time.Sleep(watchPeriod / 20)
		}
		short = failed && !short
	}
}

// prepare returns the socket, or nil if it is closed. It replaces one that was removed, and frees the spare if descriptors are short.
func (l *listener) prepare(short bool) *net.UnixListener {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return nil
	}
	_, err := os.Lstat(l.Path)
	removed := errors.Is(err, fs.ErrNotExist)
	switch {
	case short || removed:
		_ = l.spare.Close()
		l.spare = nil
	case l.spare == nil:
		l.spare, _ = os.Open(os.DevNull) // or at the next call
	}
	if removed {
		_ = l.bind() // likewise
	}
	return l.socket
}

func (l *listener) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	_ = l.socket.Close()
	_ = l.spare.Close()
	if folder := filepath.Dir(l.Path); isPrivate(folder) {
		_ = os.RemoveAll(folder)
	}
}
