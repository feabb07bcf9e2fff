package blocks

import (
	"os"

	"golang.org/x/sys/unix"
)

// readToNowhere reads a range of a file without copying it, and reports whether it could.
func readToNowhere(file *os.File, from, to int) bool {
	null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	if err != nil {
		return false
	}
	defer null.Close()
	conn, err := file.SyscallConn()
	if err != nil {
		return false
	}
	offset := int64(from)
	err = conn.Control(func(fd uintptr) {
		for offset < int64(to) {
			if n, err := unix.Sendfile(int(null.Fd()), int(fd), &offset, to-int(offset)); n <= 0 && err != unix.EINTR {
				return
			}
		}
	})
	return err == nil && offset == int64(to)
}

// isCached reports whether a byte of a file is known to be in the system's cache.
func isCached(file *os.File, offset int) bool {
	n, _ := unix.Preadv2(int(file.Fd()), [][]byte{{0}}, int64(offset), unix.RWF_NOWAIT)
	return n == 1
}
