package blocks

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"

	"golang.org/x/sys/windows"

	"github.com/samplestore/samplestore/internal/errs"
)

// lockedByte is the one that bbolt locks, past the end of any file.
func lockedByte() *windows.Overlapped {
	return &windows.Overlapped{Offset: math.MaxUint32, OffsetHigh: math.MaxUint32}
}

// lockFile takes the lock that bbolt uses, without waiting.
func lockFile(file *os.File, exclusive bool) error {
	var how uint32 = windows.LOCKFILE_FAIL_IMMEDIATELY
	if exclusive {
		how |= windows.LOCKFILE_EXCLUSIVE_LOCK
	}
	err := windows.LockFileEx(windows.Handle(file.Fd()), how, 0, 1, 0, lockedByte())
	if errors.Is(err, windows.ERROR_LOCK_VIOLATION) {
		return errs.ErrLocked
	}
	return err
}

func unlockFile(file *os.File) error {
	return windows.UnlockFileEx(windows.Handle(file.Fd()), 0, 1, 0, lockedByte())
}

// diskFull lists the errors of a write that found no room.
var diskFull = []error{windows.ERROR_DISK_FULL, windows.ERROR_HANDLE_DISK_FULL}

// OutOfDescriptors is false, since handles have no limit that a program meets.
func OutOfDescriptors(error) bool { return false }

// DescriptorLimit returns how many files the process may have open.
func DescriptorLimit() int { return 1 << 20 }

// isUnlinked is false, since an open file cannot be removed.
func isUnlinked(*os.File) bool { return false }

// SyncDir does nothing, since a folder cannot be synced here.
func SyncDir(string) error { return nil }

// copyAccess does nothing: a new file has the access rules of its folder.
func copyAccess(*os.File, fs.FileInfo) error { return nil }

// fileID names an open file among all that are open on this machine, whatever its path.
func fileID(file *os.File) (string, error) {
	var info windows.ByHandleFileInformation
	err := windows.GetFileInformationByHandle(windows.Handle(file.Fd()), &info)
	return fmt.Sprintf("%x-%x-%x", info.VolumeSerialNumber, info.FileIndexHigh, info.FileIndexLow), err
}

// socketDir is in the user's profile, whose access rules keep other users out.
var socketDir = filepath.Join(os.Getenv("LocalAppData"), "samplestore")

func isPrivateDir(info fs.FileInfo) bool { return info.IsDir() && filepath.IsAbs(socketDir) }
