//go:build unix

package store

import "syscall"

// openFileLimit returns how many files the process may have open, or 0 if that is not known.
func openFileLimit() int {
	var limit syscall.Rlimit
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit)
	return int(min(limit.Cur, 1<<20))
}
