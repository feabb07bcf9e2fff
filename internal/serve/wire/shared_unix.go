//go:build unix

package wire

import (
	"cmp"
	"errors"
	"net"

	"golang.org/x/sys/unix"
)

// isPrivate reports whether a path is a folder that only this user can enter.
func isPrivate(folder string) bool {
	var info unix.Stat_t
	return unix.Lstat(folder, &info) == nil && info.Mode&(unix.S_IFMT|0o077) == unix.S_IFDIR && int(info.Uid) == unix.Geteuid()
}

// receiveMemory maps the file whose descriptor the client sends first.
func receiveMemory(socket *net.UnixConn) (memory sharedMemory, unmap func(), err error) {
	errNoFile := errors.New("the client sent no file of whole slots")
	control := make([]byte, unix.CmsgSpace(4))
	_, n, flags, _, err := socket.ReadMsgUnix(make([]byte, 1), control)
	if flags&unix.MSG_CTRUNC != 0 || errors.Is(err, unix.EMFILE) {
		return nil, nil, errors.New("too many open files in storectl serve")
	}
	if err != nil {
		return nil, nil, err
	}
	messages, err := unix.ParseSocketControlMessage(control[:n])
	if len(messages) != 1 {
		return nil, nil, cmp.Or(err, errNoFile)
	}
	files, err := unix.ParseUnixRights(&messages[0])
	for _, file := range files {
		defer unix.Close(file)
	}
	var info unix.Stat_t
	if len(files) != 1 || unix.Fstat(files[0], &info) != nil || info.Size%(SlotCount*alignment) != 0 {
		return nil, nil, cmp.Or(err, errNoFile)
	}
	memory, err = unix.Mmap(files[0], 0, int(info.Size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	return memory, func() { _ = unix.Munmap(memory) }, err
}
