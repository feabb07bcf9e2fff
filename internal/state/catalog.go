package state

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/errs"
)

// Kind is the kind of a named object.
type Kind string

// The kinds of object. Datasets, arrays and reservoirs share one set of names, and loaders have their own.
const (
	KindDataset   Kind = "dataset"
	KindArray     Kind = "array"
	KindReservoir Kind = "reservoir"
	KindLoader    Kind = "loader"
	KindBlob      Kind = "blob"
)

// MaxNameSize is the longest name of an object, checkpoint or blob, in bytes.
const MaxNameSize = 1024

// An Object is something that the catalog, a head or a checkpoint lists. Only the catalog stores it in this form.
type Object struct {
	Name     string     `msgpack:"name"`
	Kind     Kind       `msgpack:"kind"`
	Manifest blocks.Ref `msgpack:"manifest"`
	// Position is set for a loader, whose Manifest is its recipe.
	Position *LoaderState `msgpack:"-"`
}

func (o Object) key() string { return o.Name }

// A Catalog lists the datasets and arrays by name.
type Catalog = List[string, Object]

// CheckName refuses what cannot name an object, a checkpoint or a blob.
func CheckName(name string) error {
	if name == "" || len(name) > MaxNameSize || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
		return errs.Invalidf("bad name %.80q: a name is 1 to %d bytes of UTF-8 with no control characters", name, MaxNameSize)
	}
	return nil
}

// KindOf returns the kind of the dataset, array or reservoir with this name, or "". The caller holds the lock.
func (k *Keeper) KindOf(name string) Kind {
	if o := k.Saved.Objects.Get(name); o != nil {
		return o.Kind
	}
	if k.Reservoirs != nil && k.Reservoirs.Has(name) {
		return KindReservoir
	}
	return ""
}

// CheckKind says why name is not an object of this kind, if it is not.
func (k *Keeper) CheckKind(kind Kind, name string) error {
	switch found := k.KindOf(name); found {
	case kind:
		return nil
	case "":
		return errs.NotFoundf("%s has no %s %q", k.Path, kind, name)
	default:
		return errs.NotFoundf("%s has no %s %q, but one of kind %s", k.Path, kind, name, found)
	}
}

// CheckFree says why a new dataset, array or reservoir cannot have this name, if it cannot.
func (k *Keeper) CheckFree(name string) error {
	if kind := k.KindOf(name); kind != "" {
		return errs.Errorf(errs.ErrExists, "%s %q already exists", kind, name)
	}
	if k.File.ReadOnly() {
		return errs.ErrReadOnly
	}
	return CheckName(name)
}

// BeginObject starts the writing of a new dataset or array.
func (k *Keeper) BeginObject(name string) (*blocks.Stage, error) {
	if err := k.LockOpen(); err != nil {
		return nil, err
	}
	defer k.Unlock()
	if err := k.CheckFree(name); err != nil {
		return nil, err
	}
	return k.File.Stage(), nil
}

// OpenObject pins a dataset or array, and decodes its manifest.
func (k *Keeper) OpenObject(kind Kind, name string, manifest any) (*blocks.Pin, error) {
	if err := k.LockOpen(); err != nil {
		return nil, err
	}
	defer k.Unlock()
	if err := k.CheckKind(kind, name); err != nil {
		return nil, err
	}
	ref := k.Saved.Objects.Get(name).Manifest
	if err := k.File.Manifest(ref, manifest); err != nil {
		return nil, errs.About(kind, name, err)
	}
	return blocks.NewPin(k.File, ref), nil
}

// CommitObject lists a dataset or array under its name, which must still have the manifest old, or be free if that is zero.
func (k *Keeper) CommitObject(stage *blocks.Stage, kind Kind, name string, manifest any, old blocks.Ref) error {
	ref, err := stage.PutManifest(manifest)
	if err != nil {
		return err
	}
	if err := k.LockOpen(); err != nil {
		return err
	}
	defer k.Unlock()
	if old.IsZero() {
		if err := k.CheckFree(name); err != nil {
			return err
		}
	} else if o := k.Saved.Objects.Get(name); o == nil || o.Manifest != old {
		return errs.Mismatchf("it was changed or removed while this writer was open")
	}
	next := k.Saved
	next.Objects = next.Objects.With(Object{Name: name, Kind: kind, Manifest: ref})
	return k.Commit(stage, next)
}

// Names lists the objects of one kind in the catalog.
func (k *Keeper) Names(kind Kind) (names []string) {
	k.Lock()
	defer k.Unlock()
	for o := range k.Saved.Objects.All() {
		if o.Kind == kind {
			names = append(names, o.Name)
		}
	}
	return names
}
