//go:build unix

package blocks

import (
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// adviseStep is within what Linux reads for one call; it ignores the rest of a longer range.
const adviseStep = 256 << 10

func adviseRandom(region []byte) { _ = unix.Madvise(region, unix.MADV_RANDOM) }

// WillNeed has the kernel start reading mapped bytes from disk. It is a system call.
func WillNeed(mapped []byte) {
	if len(mapped) == 0 {
		return
	}
	start := unsafe.Pointer(&mapped[0])
	back := int(uintptr(start)) % os.Getpagesize()
	pages := unsafe.Slice((*byte)(unsafe.Add(start, -back)), back+len(mapped))
	for ; len(pages) > 0; pages = pages[min(len(pages), adviseStep):] {
		_ = unix.Madvise(pages[:min(len(pages), adviseStep)], unix.MADV_WILLNEED)
	}
}

var majorFaults atomic.Int64

// waitedForDisk reports whether the process has had a major page fault since the last call.
// It tells a slow disk from a busy processor.
func waitedForDisk() bool {
	var usage unix.Rusage
	return unix.Getrusage(unix.RUSAGE_SELF, &usage) == nil && majorFaults.Swap(usage.Majflt) != usage.Majflt
}
