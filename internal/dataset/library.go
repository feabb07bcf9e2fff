package dataset

import (
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/state"
)

// A Library opens and writes the datasets of one store.
type Library struct {
	keeper   *state.Keeper
	absolute string // the store's path, as of when it was opened
	// sourceFiles are those that datasets in place have open.
	sourceFiles openFiles
	// spareClasses saves the next append to a dataset of many classes from reading them all.
	spareClasses atomic.Pointer[classTable]
	// relating is held from choosing a dataset's class ids until its commit, so that the next sees them. Take it before the keeper's lock.
	relating sync.Mutex
}

// NewLibrary returns a library, which the caller must close if it reads datasets in place.
func NewLibrary(keeper *state.Keeper) *Library {
	absolute, _ := filepath.Abs(keeper.Path) // without it, datasets in place go by their files' absolute paths
	return &Library{keeper: keeper, absolute: absolute}
}

// Close closes the files of datasets in place.
func (l *Library) Close() { l.sourceFiles.close() }

// Open opens a dataset. It reads no record and no index.
func (l *Library) Open(name string) (*Dataset, error) {
	var m Manifest
	pin, err := l.keeper.OpenObject(state.KindDataset, name, &m)
	if err != nil {
		return nil, err
	}
	d, err := openManifest(pin.File, m)
	if err != nil {
		pin.Release()
		return nil, errs.About(state.KindDataset, name, err)
	}
	d.name, d.library, d.pin = name, l, pin
	if m.InPlace {
		d.sources = l.newSourceSet(m.Files)
	}
	return d, nil
}
