// Package errs has the sentinels of all the packages, and the ways to word an error. Package store documents the sentinels.
package errs

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"strings"
)

// The sentinels.
var (
	ErrNotFound = errors.New("not found")
	ErrExists   = errors.New("already exists")
	ErrInvalid  = errors.New("invalid input")
	ErrMismatch = errors.New("does not match the saved state")
	ErrInUse    = errors.New("in use")
	ErrLocked   = errors.New("store is locked")
	ErrReadOnly = errors.New("store is open read-only")
	ErrClosed   = errors.New("store is closed")
	ErrChanged  = errors.New("the store has changed since it was opened; open it again")
	ErrCorrupt  = errors.New("damaged data")
	ErrVersion  = errors.New("unsupported format version")
	ErrConflict = errors.New("the store and the remote have diverged")
)

type worded struct {
	cause   error
	message string
}

func (e *worded) Error() string { return e.message }
func (e *worded) Unwrap() error { return e.cause }

// Errorf returns an error that matches cause, with a message that is complete without the cause's text.
func Errorf(cause error, format string, args ...any) error {
	return &worded{cause, fmt.Sprintf(format, args...)}
}

// Invalidf is Errorf of ErrInvalid.
func Invalidf(format string, args ...any) error { return Errorf(ErrInvalid, format, args...) }

// NotFoundf is Errorf of ErrNotFound.
func NotFoundf(format string, args ...any) error { return Errorf(ErrNotFound, format, args...) }

// Mismatchf is Errorf of ErrMismatch.
func Mismatchf(format string, args ...any) error { return Errorf(ErrMismatch, format, args...) }

// Corruptf is Errorf of ErrCorrupt.
func Corruptf(format string, args ...any) error { return Errorf(ErrCorrupt, format, args...) }

// About prefixes an error, if there is one, with the object that it concerns.
func About[Kind ~string](kind Kind, name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %q: %w", kind, name, err)
}

// FirstFew lists items for a message, and only counts those after the tenth.
func FirstFew(items []string) string {
	const few = 10
	if len(items) > few {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:few], ", "), len(items)-few)
	}
	return cmp.Or(strings.Join(items, ", "), "none")
}

// IsNil reports whether an argument is nil, or a nil pointer or function inside an interface.
func IsNil(argument any) bool {
	v := reflect.ValueOf(argument)
	return argument == nil || (v.Kind() == reflect.Pointer || v.Kind() == reflect.Func) && v.IsNil()
}
