package blocks

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"github.com/samplestore/samplestore/internal/errs"
)

// anchor returns a path that names the same file wherever the working folder moves to.
func anchor(path string) string {
	if runtime.GOOS == "windows" {
		if absolute, err := filepath.Abs(path); err == nil {
			return absolute
		}
	}
	dir, err := os.Getwd()
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil || filepath.IsAbs(path) {
		return path
	}
	return dir + string(filepath.Separator) + path // not cleaned, since ".." may follow a link
}

// misplaced says that a writer's path no longer names its file.
func misplaced(path, fate string) error {
	return errs.Errorf(errs.ErrChanged, "%s was %s while it was open, so nothing was saved", path, fate)
}

// CheckPlace fails if what is written to the file would not be found at its path.
func (f *File) CheckPlace() error {
	f.writing.Lock()
	defer f.writing.Unlock()
	return f.checkPlace()
}

// checkPlace ends all writing, unless the file was only moved and so can be put back.
func (f *File) checkPlace() error {
	if f.failed != nil {
		return f.failed
	}
	path := f.file.Name()
	m, err := readMeta(f.file)
	if _, unreadable := errors.AsType[*fs.PathError](err); unreadable {
		return f.fail(err)
	}
	if err != nil || m.record != f.lastMeta {
		f.failed = misplaced(path, "overwritten or damaged")
		return f.failed
	}
	if isAt(f.file, f.anchored) || isAt(f.file, path) { // the latter if the working folder was renamed
		return nil
	}
	fate := "replaced by another file"
	if _, err := os.Stat(f.anchored); errors.Is(err, fs.ErrNotExist) {
		fate = "removed or moved"
	} else if err != nil {
		return fmt.Errorf("nothing was saved: %w", err)
	}
	if isUnlinked(f.file) {
		f.failed = misplaced(path, fate)
	}
	return misplaced(path, fate)
}

// noteMeta remembers the newest commit, by which checkPlace knows the file's contents for its own.
func (f *File) noteMeta() error {
	m, err := readMeta(f.file)
	f.lastMeta = m.record
	return err
}
