package store

import (
	"errors"
	"fmt"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/ondisk"
	"github.com/samplestore/samplestore/sampler"
)

// Errors are wrapped with the object and key that they concern. Test for them with errors.Is.
var (
	// ErrNotFound means that a store, object, key, row, blob or checkpoint does not exist.
	ErrNotFound = errors.New("not found")
	// ErrExists means that a name or key is taken.
	ErrExists = errors.New("already exists")
	// ErrInvalid means that an argument or an input is not acceptable.
	ErrInvalid = sampler.ErrInvalid
	// ErrMismatch means that saved state was made with other settings or other data.
	ErrMismatch = errors.New("does not match the saved state")
	// ErrInUse means that a checkpoint needs the object.
	ErrInUse = errors.New("in use")
	// ErrLocked means that another process holds the store.
	ErrLocked = blocks.ErrLocked
	// ErrReadOnly means that the store or object cannot be changed through this handle.
	ErrReadOnly = blocks.ErrReadOnly
	// ErrClosed means that the store was closed, or the handle has ended.
	ErrClosed = blocks.ErrClosed
	// ErrChanged means that a reader which keeps no writer out can no longer see what was saved when it opened,
	// or that a writer's file was removed, moved or replaced.
	ErrChanged = blocks.ErrChanged
	// ErrCorrupt means that the file is damaged, or is not a store.
	ErrCorrupt = ondisk.ErrCorrupt
	// ErrVersion means that a newer release wrote the store.
	ErrVersion = ondisk.ErrVersion
)

// A DuplicateKeyError names a key that two rows would share. It is ErrExists.
type DuplicateKeyError struct {
	Key  string
	Rows [2]int // ascending
}

func (e *DuplicateKeyError) Error() string {
	return fmt.Sprintf("duplicate key %q, in rows %d and %d", e.Key, e.Rows[0], e.Rows[1])
}

// Unwrap returns ErrExists.
func (e *DuplicateKeyError) Unwrap() error { return ErrExists }

// sentinelError is a message that is complete without its sentinel's text.
type sentinelError struct {
	sentinel error
	message  string
}

func (e *sentinelError) Error() string { return e.message }
func (e *sentinelError) Unwrap() error { return e.sentinel }

func errorf(sentinel error, format string, args ...any) error {
	return &sentinelError{sentinel, fmt.Sprintf(format, args...)}
}

// about prefixes an error, if there is one, with the object that it concerns.
func about(kind Kind, name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %q: %w", kind, name, err)
}
