package serve

import (
	"errors"
	"fmt"

	"github.com/samplestore/samplestore/store"
	"github.com/samplestore/samplestore/store/remote"
)

// A failure is an error as the client sees it. Kind chooses the class of exception.
type failure struct {
	Kind    string `json:"kind"`
	Message string `json:"message"`
}

func (f *failure) Error() string { return f.Message }

var errReleased = &failure{"closed", "the process that opened this object has dropped it"}

func invalidf(format string, args ...any) error {
	return &failure{"invalid", fmt.Sprintf(format, args...)}
}

// kinds is in order of precedence, for an error that matches several.
var kinds = []struct {
	sentinel error
	name     string
}{
	{store.ErrCorrupt, "corrupt"},
	{remote.ErrConflict, "conflict"},
	{store.ErrVersion, "version"},
	{store.ErrLocked, "locked"},
	{store.ErrClosed, "closed"},
	{store.ErrChanged, "changed"},
	{store.ErrReadOnly, "read_only"},
	{store.ErrMismatch, "mismatch"},
	{store.ErrInUse, "in_use"},
	{store.ErrExists, "exists"},
	{store.ErrInvalid, "invalid"},
	{store.ErrNotFound, "not_found"},
}

func failureOf(err error) *failure {
	message := inPython(err.Error())
	if f, ok := errors.AsType[*failure](err); ok {
		return &failure{f.Kind, message}
	}
	for _, kind := range kinds {
		if errors.Is(err, kind.sentinel) {
			return &failure{kind.name, message}
		}
	}
	return &failure{"other", message}
}
