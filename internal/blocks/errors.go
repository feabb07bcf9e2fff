package blocks

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/samplestore/samplestore/internal/errs"
)

// AdviseSalvage adds to an error of damage what to do about it.
func AdviseSalvage(err error) error {
	if errors.Is(err, errs.ErrCorrupt) && !errors.Is(err, ErrNotStore) {
		return fmt.Errorf("%w; \"storectl salvage\" copies what is intact", err)
	}
	return err
}

// AboutFile prefixes an error, if there is one, with what was being done to a store that should exist.
func AboutFile(doing, path string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, fs.ErrNotExist):
		return errs.NotFoundf("there is no store at %s", path)
	case errors.Is(err, ErrNotStore) && !errors.Is(err, errs.ErrCorrupt):
		return errs.Invalidf("%s %s: %v", doing, path, err)
	}
	return fmt.Errorf("%s %s: %w", doing, path, AdviseSalvage(err))
}
