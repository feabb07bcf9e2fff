package serve

import (
	"errors"

	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/serve/wire"
	"github.com/samplestore/samplestore/store"
	"github.com/samplestore/samplestore/store/remote"
)

var errReleased = errs.Errorf(errs.ErrClosed, "the process that opened this object has dropped it")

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

func failureOf(err error) *wire.Failure {
	message := inPython(err.Error())
	for _, kind := range kinds {
		if errors.Is(err, kind.sentinel) {
			return &wire.Failure{Kind: kind.name, Message: message}
		}
	}
	return &wire.Failure{Kind: "other", Message: message}
}
