//go:build unix

package blocks

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"

	"github.com/samplestore/samplestore/internal/errs"
)

// lockFile takes the lock that bbolt uses, without waiting.
func lockFile(file *os.File, exclusive bool) error {
	how := syscall.LOCK_SH
	if exclusive {
		how = syscall.LOCK_EX
	}
	err := syscall.Flock(int(file.Fd()), how|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return errs.ErrLocked
	}
	return err
}

func unlockFile(file *os.File) error { return syscall.Flock(int(file.Fd()), syscall.LOCK_UN) }

// diskFull lists the errors of a write that found no room.
var diskFull = []error{syscall.ENOSPC, syscall.EDQUOT}

// OutOfDescriptors reports whether a call failed because the process or the system has too many files open.
func OutOfDescriptors(err error) bool {
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE)
}

// DescriptorLimit returns how many files the process may have open.
func DescriptorLimit() int {
	limit := syscall.Rlimit{Cur: 256}
	_ = syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) // or the lowest that is usual
	return int(min(limit.Cur, 1<<20))
}

// isUnlinked reports whether an open file has no name left.
func isUnlinked(file *os.File) bool {
	info, err := file.Stat()
	return err == nil && info.Sys().(*syscall.Stat_t).Nlink == 0
}

// SyncDir makes the names in a folder durable. It does nothing where the
// folder may not be read, or its file system has no such call.
func SyncDir(path string) error {
	dir, err := os.Open(path)
	if err == nil {
		err = errors.Join(dir.Sync(), dir.Close())
	}
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}

// copyAccess gives a file the owner and permissions of another. If it cannot have the owner, it stays private.
func copyAccess(to *os.File, from fs.FileInfo) error {
	owner := from.Sys().(*syscall.Stat_t)
	if to.Chown(int(owner.Uid), int(owner.Gid)) != nil {
		if int(owner.Uid) == os.Geteuid() {
			return nil
		}
		return fmt.Errorf("the store belongs to user %d, who would lose it: %w", owner.Uid, fs.ErrPermission)
	}
	return to.Chmod(from.Mode().Perm())
}

// fileID names an open file among all that are open on this machine, whatever its path.
func fileID(file *os.File) (string, error) {
	info, err := file.Stat()
	if err != nil {
		return "", err
	}
	stat := info.Sys().(*syscall.Stat_t)
	return fmt.Sprintf("%x-%x", stat.Dev, stat.Ino), nil
}

// socketDir ignores TMPDIR, which a job scheduler sets for the trainer and not for the user's shell.
var socketDir = fmt.Sprintf("/tmp/samplestore-%d", os.Geteuid())

func isPrivateDir(info fs.FileInfo) bool {
	return info.IsDir() && info.Mode().Perm()&0o077 == 0 && int(info.Sys().(*syscall.Stat_t).Uid) == os.Geteuid()
}
