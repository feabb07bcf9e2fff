//go:build unix

// Package descriptors lets a test run short of file descriptors.
package descriptors

import (
	"os"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// UseAllBut leaves the process n descriptors, until free is called or the test ends. No other test may be running.
func UseAllBut(t *testing.T, n int) (free func()) {
	var usual syscall.Rlimit
	require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &usual))
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: min(usual.Cur, 512), Max: usual.Max}))
	var files []*os.File
	for file, err := os.Open(os.DevNull); err == nil; file, err = os.Open(os.DevNull) {
		files = append(files, file)
	}
	closeAll := func(files []*os.File) {
		for _, file := range files {
			_ = file.Close()
		}
	}
	closeAll(files[:n])
	free = sync.OnceFunc(func() {
		closeAll(files[n:])
		_ = syscall.Setrlimit(syscall.RLIMIT_NOFILE, &usual) // it was in force before
	})
	t.Cleanup(free)
	return free
}
