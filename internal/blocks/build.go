package blocks

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/samplestore/samplestore/internal/errs"
)

// Build makes a store at path with what fill commits, or else nothing. It is
// fs.ErrExist if the path is taken, and ErrLocked while another process builds it.
func Build(path string, fill func(*File) error) error {
	path = resolve(path)
	free := func() error {
		_, err := os.Lstat(path)
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err == nil {
			return fmt.Errorf("%s: %w", path, fs.ErrExist)
		}
		return err
	}
	if err := free(); err != nil {
		return err
	}
	return build(path, fill, free)
}

// Compact replaces the store at path by what copyTo commits. Writers
// are kept out meanwhile. Readers are not, and those that are open keep the old file.
func Compact(path string, timeout time.Duration, copyTo func(to, from *File) error) error {
	old, err := Open(path, Options{ReadOnly: true, LockTimeout: timeout})
	if err != nil {
		return err
	}
	defer old.Close()
	info, err := old.file.Stat()
	if err != nil {
		return err
	}
	path = resolve(path)
	fill := func(f *File) error {
		if err := copyAccess(f.file, info); err != nil {
			return err
		}
		return copyTo(f, old)
	}
	return build(path, fill, func() error {
		if !isAt(old.file, path) {
			return fmt.Errorf("%w: another process replaced it", errs.ErrLocked)
		}
		if runtime.GOOS == "windows" { // it renames over no open file, which also keeps a new writer safe
			return old.Close()
		}
		return nil
	})
}

// build fills a file under path's partial name, syncs it, and renames it if ready agrees.
// The partial file's lock makes builders take turns, so none comes between ready and the rename.
func build(path string, fill func(*File) error, ready func() error) (err error) {
	partial := partialName(path)
	f, err := createPartial(partial)
	if err != nil {
		return err
	}
	renamed := false
	defer func() {
		f.failed = errors.New("its builder has ended") // so Close writes nothing
		_ = f.Close()
		if !renamed {
			_ = removeAbandoned(partial)
		}
	}()
	if err := checkLayout(filepath.Dir(path)); err != nil {
		return err
	}
	if err := f.format(); err != nil {
		return err
	}
	if err := fill(f); err != nil {
		return err
	}
	if err := f.finish(); err != nil {
		return err
	}
	if runtime.GOOS == "windows" { // it renames no open file
		if err := f.Close(); err != nil {
			return err
		}
	}
	if err := ready(); err != nil {
		return err
	}
	if err := os.Rename(partial, path); err != nil {
		return err
	}
	renamed = true
	return SyncDir(filepath.Dir(path))
}

// format makes an empty file a store, whose transactions are not synced.
func (f *File) format() error {
	if err := f.startBolt(); err != nil {
		return err
	}
	f.db.NoSync, f.db.AllocSize = true, 0
	if err := f.load(&survey{nextID: 1}); err != nil {
		return err
	}
	return f.migrate()
}

// finish makes a built file durable, with no garbage and no room to grow.
func (f *File) finish() error {
	f.writing.Lock()
	defer f.writing.Unlock()
	if f.failed != nil {
		return f.failed
	}
	if err := f.collect(); err != nil {
		return err
	}
	if err := f.mirror(); err != nil {
		return err
	}
	if err := f.trim(); err != nil {
		return err
	}
	return f.file.Sync()
}

// trim gives back the room that the file was given to grow into.
func (f *File) trim() error {
	m, err := readMeta(f.file)
	if err != nil || runtime.GOOS == "windows" && f.db != nil { // it shrinks no mapped file
		return err
	}
	info, err := f.file.Stat()
	if size := int64(m.pages) * pageSize; err == nil && info.Size() > size {
		return f.file.Truncate(size)
	}
	return err
}

// trimClosed trims a store that this process no longer maps, unless another is using it.
func trimClosed(path string) {
	f, err := openRegular(path, os.O_RDWR)
	if err != nil {
		return
	}
	defer f.letGo() //nolint:errcheck // the store is whole at either size
	if f.lock() == nil {
		_ = f.trim()
	}
}

// resolve follows path while it is a symbolic link, even to a file that is not there yet.
func resolve(path string) string {
	for range 40 {
		dir, base := filepath.Split(path)
		if real, err := filepath.EvalSymlinks(dir); err == nil {
			dir, path = real, filepath.Join(real, base)
		}
		target, err := os.Readlink(path)
		if err != nil {
			break
		}
		path = target
		if !filepath.IsAbs(target) {
			path = dir + string(filepath.Separator) + target
		}
	}
	return path
}

// partialName is where the store at path is built. There is one such name, so the next
// builder or writer finds what a killed one left. It fits wherever the store's own name does.
func partialName(path string) string {
	dir, base := filepath.Split(path)
	if len(base) > 100 {
		base = fmt.Sprintf("%x", xxh3.HashString(base))
	}
	return dir + "." + base + ".partial"
}

func createPartial(name string) (*File, error) {
	if err := removeAbandoned(name); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil, errBeingBuilt
	} else if err != nil {
		return nil, fmt.Errorf("creating a file in %s: %w", filepath.Dir(name), errors.Unwrap(err))
	}
	f := newFile(file, false)
	return f.opened(f.lock())
}

var errBeingBuilt = fmt.Errorf("%w: another process is making it", errs.ErrLocked)

// removeAbandoned removes a partial file, if there is one and its builder is gone.
func removeAbandoned(name string) error {
	f, err := openRegular(name, os.O_RDWR)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return fmt.Errorf("%s is in the way: %w", name, err)
	}
	defer f.letGo() //nolint:errcheck // nothing was written
	if f.lock() != nil {
		return errBeingBuilt
	}
	if runtime.GOOS == "windows" { // it removes no open file
		_ = f.letGo()
	}
	return os.Remove(name)
}
