package blocks

import (
	"os"

	"golang.org/x/sys/unix"
)

// readHugePages reads a long range of a file into huge pages of the cache, and reports whether it could.
// That takes a seventh of the processor time of a plain read, and random reads of them are faster too.
func readHugePages(file *os.File, from, to int) (done bool) {
	conn, err := file.SyscallConn()
	if err != nil || to-from < 4*regionAlign {
		return false
	}
	from &^= regionAlign - 1
	_ = conn.Control(func(fd uintptr) {
		// A mapping of its own, since with this advice every fault reads megabytes.
		if mapped, err := unix.Mmap(int(fd), int64(from), to-from, unix.PROT_READ, unix.MAP_SHARED); err == nil {
			done = unix.Madvise(mapped, unix.MADV_HUGEPAGE) == nil && unix.Madvise(mapped, unix.MADV_POPULATE_READ) == nil
			_ = unix.Munmap(mapped)
		}
	})
	return done
}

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
