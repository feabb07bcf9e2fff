package blocks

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

// listenerPause is how soon a lost socket is made again. It is well within the time for which a reader tries.
const listenerPause = 200 * time.Millisecond

// socketPath names a file's socket by its identity, so a reader can reach no other file's writer.
func socketPath(file *os.File) (string, error) {
	info, err := os.Lstat(socketDir)
	if err != nil {
		return "", err
	}
	if !isPrivateDir(info) {
		return "", fmt.Errorf("%s is not a folder private to this user", socketDir)
	}
	id, err := fileID(file)
	return filepath.Join(socketDir, id), err
}

// A listener keeps a locked file's socket in being, through cleaners of temporary files and shortages of descriptors.
type listener struct {
	file   *os.File
	closed chan struct{}

	mu     sync.Mutex
	socket *net.UnixListener // nil while none can be made, and readers then get errs.ErrLocked
}

func newListener(file *os.File) *listener {
	l := &listener{file: file, closed: make(chan struct{})}
	l.current()
	return l
}

// current returns the socket, after making it if it is missing. It is nil if that fails, or the listener is closed.
func (l *listener) current() *net.UnixListener {
	l.mu.Lock()
	defer l.mu.Unlock()
	select {
	case <-l.closed:
		return nil
	default:
	}
	if l.socket != nil {
		if _, err := os.Lstat(l.socket.Addr().String()); !errors.Is(err, fs.ErrNotExist) {
			return l.socket
		}
		_ = l.socket.Close()
	}
	l.socket, _ = listen(l.file)
	reserve.take()
	return l.socket
}

func listen(file *os.File) (*net.UnixListener, error) {
	if err := os.Mkdir(socketDir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	path, err := socketPath(file)
	if err != nil {
		return nil, err
	}
	_ = os.Remove(path) // a killed writer's, since the file is locked
	socket, err := net.ListenUnix("unix", &net.UnixAddr{Name: path, Net: "unix"})
	if err == nil {
		_ = os.Chmod(path, 0o600) // the folder is what keeps others out
	}
	return socket, err
}

// accept waits for a reader. It returns nil once the listener is closed.
func (l *listener) accept() net.Conn {
	for {
		conn, err := l.acceptWithin(listenerPause)
		if OutOfDescriptors(err) {
			reserve.give()
			conn, err = l.acceptWithin(time.Millisecond)
			reserve.take()
		} else if errors.Is(err, os.ErrDeadlineExceeded) {
			continue
		}
		if err == nil {
			return conn
		}
		select {
		case <-l.closed:
			return nil
		case <-time.After(listenerPause / 4):
		}
	}
}

func (l *listener) acceptWithin(wait time.Duration) (net.Conn, error) {
	socket := l.current()
	if socket == nil {
		return nil, net.ErrClosed
	}
	_ = socket.SetDeadline(time.Now().Add(wait)) // it fails only if Accept will
	return socket.Accept()
}

func (l *listener) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	close(l.closed)
	if l.socket != nil {
		_ = l.socket.Close()
	}
}

// reserve is a descriptor that the process keeps back, so that it can admit a reader when it has no other.
var reserve reserved

type reserved struct {
	mu   sync.Mutex
	file *os.File
}

func (r *reserved) take() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.file == nil {
		r.file, _ = os.Open(os.DevNull) // or at the next call
	}
}

func (r *reserved) give() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.file != nil {
		_ = r.file.Close()
		r.file = nil
	}
}
