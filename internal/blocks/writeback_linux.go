package blocks

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// writeBehind keeps sending a file's changed pages to the disk until stop returns, so that the
// disk works while bbolt is still writing. It waits for nothing, and leaves errors to the next sync.
func writeBehind(file *os.File) (stop func()) {
	fd, done := int(file.Fd()), make(chan struct{})
	go func() {
		for tick := time.Tick(500 * time.Microsecond); ; {
			select {
			case <-tick:
				_ = unix.SyncFileRange(fd, 0, 0, unix.SYNC_FILE_RANGE_WRITE)
			case done <- struct{}{}:
				return
			}
		}
	}()
	return func() { <-done }
}
