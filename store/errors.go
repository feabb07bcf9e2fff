package store

import "github.com/samplestore/samplestore/internal/errs"

// Errors are wrapped with the object and key that they concern. Test for them with errors.Is.
var (
	// ErrNotFound means that a store, object, key, row, blob or checkpoint does not exist.
	ErrNotFound = errs.ErrNotFound
	// ErrExists means that a name or key is taken.
	ErrExists = errs.ErrExists
	// ErrInvalid means that an argument or an input is not acceptable.
	ErrInvalid = errs.ErrInvalid
	// ErrMismatch means that saved state was made with other settings or other data.
	ErrMismatch = errs.ErrMismatch
	// ErrInUse means that a checkpoint needs the object.
	ErrInUse = errs.ErrInUse
	// ErrLocked means that another process holds the store.
	ErrLocked = errs.ErrLocked
	// ErrReadOnly means that the store or object cannot be changed through this handle.
	ErrReadOnly = errs.ErrReadOnly
	// ErrClosed means that the store was closed, or the handle has ended.
	ErrClosed = errs.ErrClosed
	// ErrChanged means that a reader which keeps no writer out can no longer see what was saved when it opened,
	// or that a writer's file was removed, moved or replaced.
	ErrChanged = errs.ErrChanged
	// ErrCorrupt means that the file is damaged, or is not a store.
	ErrCorrupt = errs.ErrCorrupt
	// ErrVersion means that a newer release wrote the store.
	ErrVersion = errs.ErrVersion
)
