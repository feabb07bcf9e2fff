package dataset

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/state"
)

// A sourceFile is a user's file that a dataset in place reads. It is looked for
// relative to the store's folder first, so that the two can move together.
type sourceFile struct {
	Relative string `msgpack:"relative"` // with slashes; "" if there is no such path
	Absolute string `msgpack:"absolute"`
	Size     int64  `msgpack:"size"`
}

// realPath returns the absolute path of a file, with no link among its folders.
func realPath(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	dir, err := filepath.EvalSymlinks(filepath.Dir(path))
	return filepath.Join(dir, filepath.Base(path)), err
}

// folder returns the folder that the store's file is really in.
func (l *Library) folder() string {
	path, err := filepath.EvalSymlinks(l.absolute)
	if err != nil {
		path = l.absolute
	}
	return filepath.Dir(path)
}

func (l *Library) describeSource(path string) (sourceFile, error) {
	info, err := os.Stat(path)
	if err != nil {
		return sourceFile{}, err
	}
	// A descriptor's name may stand for a regular file now, but will not in the next process.
	if !info.Mode().IsRegular() || path == "/dev/stdin" || filepath.Dir(path) == "/dev/fd" {
		return sourceFile{}, errs.Invalidf("%s is not a regular file", path)
	}
	if path, err = realPath(path); err != nil {
		return sourceFile{}, err
	}
	relative, _ := filepath.Rel(l.folder(), path) // there is none across drives
	return sourceFile{filepath.ToSlash(relative), path, info.Size()}, nil
}

// A sourceSet opens the files of one Dataset as they are needed. They are closed
// with the store, or once the Dataset is unreachable.
type sourceSet struct {
	folder  string
	sources []openSource
	files   *openFiles
	// room is how many more files may be kept open. A further one is opened for each read.
	room atomic.Int64
}

type openSource struct {
	sourceFile
	set  *sourceSet
	file atomic.Pointer[os.File]
}

func (l *Library) newSourceSet(files []sourceFile) *sourceSet {
	set := &sourceSet{folder: l.folder(), sources: make([]openSource, len(files)), files: &l.sourceFiles}
	set.room.Store(int64(max(256, blocks.DescriptorLimit()/4)))
	for i, file := range files {
		set.sources[i].sourceFile, set.sources[i].set = file, set
	}
	return set
}

// path returns where the file is: the first of its two places that has a file of
// the right size, or else any file.
func (s *openSource) path() string {
	places := []string{s.Absolute}
	if s.Relative != "" {
		places = []string{filepath.Join(s.set.folder, s.Relative), s.Absolute}
	}
	found := ""
	for _, place := range places {
		if info, err := os.Stat(place); err == nil && info.Size() == s.Size {
			return place
		} else if err == nil && found == "" {
			found = place
		}
	}
	return cmp.Or(found, places[0])
}

func (s *openSource) open() (*os.File, error) {
	path := s.path()
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, os.ErrNotExist):
		return nil, errs.Corruptf("its data is in %s, which is missing; if the file has moved, relink the dataset", path)
	case err != nil:
		return nil, err
	case info.Size() < s.Size || !info.Mode().IsRegular():
		return nil, errs.Corruptf("%s has %d bytes, and had %d when it was indexed; restore it, or import it again", path, info.Size(), s.Size)
	}
	return os.Open(path)
}

func (s *openSource) readAt(dst []byte, offset int64, row int) (err error) {
	file := s.file.Load()
	if file == nil {
		if file, err = s.open(); err != nil {
			return err
		}
		if s.set.room.Load() > 0 && s.file.CompareAndSwap(nil, file) {
			s.set.room.Add(-1)
			s.set.files.add(file)
		} else {
			defer file.Close()
		}
	}
	switch _, err := file.ReadAt(dst, offset); {
	case errors.Is(err, io.EOF):
		return s.changed(row)
	case errors.Is(err, os.ErrClosed):
		return errs.ErrClosed
	default:
		return err
	}
}

func (s *openSource) changed(row int) error {
	return errs.Corruptf("row %d: %s has changed since it was indexed; restore it, or import it again", row, s.path())
}

// openFiles closes files that are still open, without keeping them so.
type openFiles struct {
	mu    sync.Mutex
	files []weak.Pointer[os.File]
}

func (o *openFiles) add(file *os.File) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.files) == cap(o.files) {
		o.files = slices.DeleteFunc(o.files, func(p weak.Pointer[os.File]) bool { return p.Value() == nil })
	}
	o.files = append(o.files, weak.Make(file))
}

func (o *openFiles) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, p := range o.files {
		if file := p.Value(); file != nil {
			_ = file.Close()
		}
	}
	o.files = nil
}

// Files returns the paths that a dataset in place reads its data from, and nil for any other.
func (d *Dataset) Files() (paths []string) {
	for i := range d.m.Files {
		paths = append(paths, d.sources.sources[i].path())
	}
	return paths
}

// Relink is store.Store.Relink.
func (l *Library) Relink(ctx context.Context, name string, paths ...string) error {
	if l.keeper.File.ReadOnly() {
		return errs.ErrReadOnly
	}
	d, err := l.Open(name)
	if err != nil {
		return err
	}
	defer d.pin.Release()
	if len(d.m.Files) == 0 {
		return errs.Invalidf("dataset %q holds its own data, so it has no files to relink", name)
	}
	if err := l.moveSources(d.m.Files, paths); err != nil {
		return d.about(err)
	}
	d.sources = l.newSourceSet(d.m.Files)
	for _, err := range d.Scan() {
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
	}
	stage := l.keeper.File.Stage()
	defer stage.Release()
	return d.about(l.keeper.CommitObject(stage, state.KindDataset, name, &d.m, d.pin.Ref))
}

// moveSources gives each file the place, among those that paths offer, that ends most like its old one.
func (l *Library) moveSources(files []sourceFile, paths []string) error {
	before, best := slices.Clone(files), make([]int, len(files))
	for _, path := range paths {
		info, err := os.Stat(path)
		if err != nil {
			return errs.NotFoundf("%v", err)
		}
		used := false
		for i, old := range before {
			found := path
			if info.IsDir() {
				found = findUnder(path, old)
			} else if len(files) > 1 && (filepath.Base(path) != filepath.Base(old.Absolute) || info.Size() < old.Size) {
				found = ""
			}
			if found == "" {
				continue
			}
			moved, err := l.describeSource(found)
			if err != nil {
				return err
			}
			moved.Size, used = old.Size, true
			if shared := sharedEnd(moved.Absolute, old.Absolute); shared >= best[i] {
				files[i], best[i] = moved, shared
			}
		}
		if !used {
			return errs.NotFoundf("none of its files, such as %s, is at %s", filepath.Base(files[0].Absolute), path)
		}
	}
	return nil
}

// pathParts splits a path from any system.
func pathParts(path string) []string {
	return strings.FieldsFunc(path, func(r rune) bool { return r == '/' || r == '\\' })
}

// sharedEnd returns the number of names with which both paths end.
func sharedEnd(a, b string) (n int) {
	x, y := pathParts(a), pathParts(b)
	for n < min(len(x), len(y)) && x[len(x)-1-n] == y[len(y)-1-n] {
		n++
	}
	return n
}

// findUnder returns the file in a folder that keeps the most of the end of an old path, or "".
func findUnder(folder string, old sourceFile) string {
	parts := pathParts(old.Absolute)
	for i := range parts {
		path := filepath.Join(folder, filepath.Join(parts[i:]...))
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			return path
		}
	}
	return ""
}
