package store

import (
	"cmp"
	"slices"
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
)

// MaxNameSize is the longest name of an object, checkpoint or blob, in bytes.
const MaxNameSize = 1024

// An Object is an entry in a store's list.
type Object struct {
	Name string
	Kind Kind
}

// object is a dataset or array in the catalog.
type object struct {
	Name     string     `msgpack:"name"`
	Kind     Kind       `msgpack:"kind"`
	Manifest blocks.Ref `msgpack:"manifest"`
}

func (o object) key() string { return o.Name }

type catalog = paged[string, object]

func checkName(name string) error {
	if name == "" || len(name) > MaxNameSize || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
		return errs.Invalidf("bad name %.80q: a name is 1 to %d bytes of UTF-8 with no control characters", name, MaxNameSize)
	}
	return nil
}

// kindOf returns the kind of the dataset, array or reservoir with this name, or "".
func (s *Store) kindOf(name string) Kind {
	if o := s.saved.objects.get(name); o != nil {
		return o.Kind
	}
	if s.run.reservoirs[name] != nil {
		return KindReservoir
	}
	return ""
}

// checkKind says why name is not an object of this kind, if it is not.
func (s *Store) checkKind(kind Kind, name string) error {
	switch found := s.kindOf(name); found {
	case kind:
		return nil
	case "":
		return errs.NotFoundf("%s has no %s %q", s.path, kind, name)
	default:
		return errs.NotFoundf("%s has no %s %q, but one of kind %s", s.path, kind, name, found)
	}
}

// checkFree says why a new dataset, array or reservoir cannot have this name, if it cannot.
func (s *Store) checkFree(name string) error {
	if kind := s.kindOf(name); kind != "" {
		return errs.Errorf(errs.ErrExists, "%s %q already exists", kind, name)
	}
	if s.file.ReadOnly() {
		return ErrReadOnly
	}
	return checkName(name)
}

// beginObject starts the writing of a new dataset or array.
func (s *Store) beginObject(name string) (*blocks.Stage, error) {
	if err := s.lock(); err != nil {
		return nil, err
	}
	defer s.mu.Unlock()
	if err := s.checkFree(name); err != nil {
		return nil, err
	}
	return s.file.Stage(), nil
}

// openObject pins a dataset or array, and decodes its manifest.
func (s *Store) openObject(kind Kind, name string, manifest any) (*blocks.Pin, error) {
	if err := s.lock(); err != nil {
		return nil, err
	}
	defer s.mu.Unlock()
	if err := s.checkKind(kind, name); err != nil {
		return nil, err
	}
	ref := s.saved.objects.get(name).Manifest
	if err := s.file.Manifest(ref, manifest); err != nil {
		return nil, errs.About(kind, name, err)
	}
	return blocks.NewPin(s.file, ref), nil
}

// commitObject lists a dataset or array under its name, which must still have the manifest old, or be free if that is zero.
func (s *Store) commitObject(stage *blocks.Stage, kind Kind, name string, manifest any, old blocks.Ref) error {
	ref, err := stage.PutManifest(manifest)
	if err != nil {
		return err
	}
	if err := s.lock(); err != nil {
		return err
	}
	defer s.mu.Unlock()
	if old.IsZero() {
		if err := s.checkFree(name); err != nil {
			return err
		}
	} else if o := s.saved.objects.get(name); o == nil || o.Manifest != old {
		return errs.Mismatchf("it was changed or removed while this writer was open")
	}
	next := s.saved
	next.objects = next.objects.with(object{name, kind, ref})
	return s.commit(stage, next)
}

// List returns the datasets, arrays and reservoirs by name, and then the loaders.
// If the saved run state is damaged it returns the datasets and arrays, with ErrCorrupt,
// until Resume or Rollback replaces that state.
func (s *Store) List() ([]Object, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var list []Object
	for o := range s.saved.objects.all() {
		list = append(list, Object{o.Name, o.Kind})
	}
	for name := range s.run.reservoirs {
		list = append(list, Object{name, KindReservoir})
	}
	slices.SortFunc(list, func(a, b Object) int { return cmp.Compare(a.Name, b.Name) })
	for _, name := range sortedKeys(s.run.cursors) {
		list = append(list, Object{name, KindLoader})
	}
	return list, s.run.damage
}

// RemoveOptions adjust Remove.
type RemoveOptions struct {
	// Force removes a dataset although checkpoints have loaders that read it.
	Force bool
}

// Remove deletes a dataset, array or reservoir. Handles to a dataset or array
// keep working. A reservoir stays in the checkpoints that have it.
func (s *Store) Remove(name string, options *RemoveOptions) error {
	if err := s.lockTurn(); err != nil {
		return err
	}
	defer s.unlockTurn()
	if s.file.ReadOnly() {
		return ErrReadOnly
	}
	switch {
	case s.saved.objects.get(name) != nil:
	case s.run.reservoirs[name] != nil:
		return removePart(s.run.reservoirs, name, s.flush)
	case s.run.cursors[name] != nil:
		return errs.NotFoundf("%q is a loader, which RemoveLoader removes", name)
	default:
		return errs.NotFoundf("%s has nothing named %q", s.path, name)
	}
	if options == nil || !options.Force {
		for cp := range s.saved.history.newestFirst() {
			if slices.Contains(cp.Datasets, name) {
				return errs.Errorf(errs.ErrInUse, "checkpoint %d has a loader that reads dataset %q; force the removal if it need not resume", cp.ID, name)
			}
		}
	}
	stage := s.file.Stage()
	defer stage.Release()
	next := s.saved
	next.objects = next.objects.without(func(o *object) bool { return o.Name == name })
	return s.commit(stage, next)
}
