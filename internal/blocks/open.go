package blocks

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/samplestore/samplestore/internal/errs"
)

// DefaultLockTimeout is how long to wait for other processes, unless the user says otherwise.
const DefaultLockTimeout = 900 * time.Millisecond

// Options say how to open a file.
type Options struct {
	ReadOnly    bool
	Create      bool          // a missing file
	Live        bool          // a writer serves readers on a socket, and a reader asks there
	Yield       bool          // a reader drops its lock once the file is open
	LockTimeout time.Duration // how long to wait for other processes
}

// A File is an open store file. It is safe for concurrent use.
type File struct {
	file     *os.File
	anchored string   // its path, as of when it was opened
	db       *bolt.DB // does the writing, and is nil if readOnly
	readOnly bool
	found    int     // the format version before any migration
	server   *server // of live readers, or nil
	lease    lease   // stands in for the lock of a reader that has none, or is nil

	// life is held shared while mapped bytes are in use, and exclusively to unmap them.
	life   sync.RWMutex
	closed bool

	// writing orders transactions, and guards the fields below it.
	writing  sync.Mutex
	nextID   uint64
	failed   error // why no more may be written
	spare    spareSet
	lastMeta [metaSum]byte // of the newest commit

	mu      sync.Mutex // guards the fields below it, and is never held during a write
	root    Ref
	version int // of the format; to change it takes writing too
	table   map[Ref]*entry
	garbage []address // blocks to delete
	mapping mapping
}

// Open opens the file at path. It never writes to a file that is not a sound store.
func Open(path string, o Options) (*File, error) {
	return whileLocked(o.LockTimeout, func(deadline time.Time) (*File, error) {
		if o.ReadOnly {
			return openReader(path, o, deadline)
		}
		return openWriter(path, o)
	})
}

// whileLocked repeats try until it gives something other than ErrLocked, or the time is up.
func whileLocked(timeout time.Duration, try func(deadline time.Time) (*File, error)) (*File, error) {
	for deadline := time.Now().Add(timeout); ; time.Sleep(5 * time.Millisecond) {
		f, err := try(deadline)
		if !errors.Is(err, errs.ErrLocked) || time.Now().After(deadline) {
			return f, err
		}
	}
}

func newFile(file *os.File, readOnly bool) *File {
	return &File{file: file, anchored: anchor(file.Name()), readOnly: readOnly, mapping: mapping{file: file}}
}

// openRegular opens a file that exists. It refuses a pipe, whose opening could block for ever.
func openRegular(path string, flag int) (*File, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%w: it is a folder, pipe or device", ErrNotStore)
	}
	file, err := os.OpenFile(path, flag, 0)
	if err != nil {
		return nil, err
	}
	return newFile(file, flag == os.O_RDONLY), nil
}

// lock takes the file's lock without waiting. Its last holder may have replaced or removed the file.
func (f *File) lock() error {
	if err := lockFile(f.file, !f.readOnly); errors.Is(err, errs.ErrLocked) {
		if !f.readOnly && lockFile(f.file, false) == nil {
			return fmt.Errorf("%w: it is open for reading elsewhere", errs.ErrLocked)
		}
		return fmt.Errorf("%w: it is open for writing elsewhere", errs.ErrLocked)
	} else if err != nil {
		return fmt.Errorf("locking the file: %w", err)
	}
	if !isAt(f.file, f.file.Name()) {
		return fmt.Errorf("%w: it is being replaced", errs.ErrLocked)
	}
	return nil
}

func isAt(file *os.File, path string) bool {
	opened, err := file.Stat()
	if err != nil {
		return false
	}
	named, err := os.Stat(path)
	return err == nil && os.SameFile(opened, named)
}

func openReader(path string, o Options, deadline time.Time) (*File, error) {
	f, err := openRegular(path, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	var s *survey
	switch err = f.lock(); {
	case err == nil:
		s, err = surveyFile(f.file, false)
		if err == nil && o.Yield {
			f.lease = untilWritten{f.file, s.txid}
			err = unlockFile(f.file)
		}
	case errors.Is(err, errs.ErrLocked) && o.Live:
		var why error
		s, f.lease, why = askWriter(f.file, deadline)
		if why == nil || errors.Is(why, errs.ErrVersion) {
			err = why
		} else {
			err = fmt.Errorf("%w, and %w", err, why)
		}
	}
	if err == nil {
		err = f.load(s)
	}
	return f.opened(err)
}

func openWriter(path string, o Options) (*File, error) {
	f, err := openRegular(path, os.O_RDWR)
	if errors.Is(err, fs.ErrNotExist) && o.Create {
		if err := Build(path, func(*File) error { return nil }); err != nil && !errors.Is(err, fs.ErrExist) {
			return nil, err
		}
		f, err = openRegular(path, os.O_RDWR)
	}
	if err != nil {
		return nil, err
	}
	err = f.lock()
	if err == nil {
		err = f.startWriting()
	}
	if err == nil { // a builder may have been killed before its rename, or just after
		path = resolve(path)
		_ = removeAbandoned(partialName(path))
		err = SyncDir(filepath.Dir(path))
	}
	if err == nil && o.Live {
		f.server = serve(f)
	}
	return f.opened(err)
}

// startWriting checks a locked file, hands it to bbolt, and finishes what a killed writer left undone.
func (f *File) startWriting() error {
	if err := checkLayout(filepath.Dir(f.anchored)); err != nil {
		return err
	}
	s, err := surveyFile(f.file, true)
	if err != nil {
		return err
	}
	if err := f.startBolt(); err != nil {
		return err
	}
	m, err := readMeta(f.file)
	if err != nil {
		return err
	}
	if m.txid != s.txid {
		return fmt.Errorf("%w by another writer", errs.ErrLocked)
	}
	if !m.mirrored {
		// The commit must be on the disk before its only predecessor is overwritten.
		if err := f.db.Sync(); err != nil {
			return err
		}
		if err := f.mirror(); err != nil {
			return err
		}
	}
	if err := f.load(s); err != nil {
		return err
	}
	return f.migrate()
}

// startBolt opens the locked file in bbolt, which takes the same lock again.
func (f *File) startBolt() (err error) {
	if runtime.GOOS == "windows" { // its locks do not nest
		if err := unlockFile(f.file); err != nil {
			return err
		}
	}
	f.db, err = bolt.Open(f.file.Name(), 0, &bolt.Options{
		Timeout:         time.Nanosecond,
		PageSize:        pageSize,
		FreelistType:    bolt.FreelistArrayType, // takes the lowest run that fits; the map type cuts up any
		InitialMmapSize: initialMap(),
		OpenFile:        func(string, int, fs.FileMode) (*os.File, error) { return f.file, nil },
	})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return fmt.Errorf("%w: it is open elsewhere", errs.ErrLocked)
	}
	return err
}

// initialMap is the size of bbolt's own mapping. To grow that, bbolt copies all that the
// transaction holds. On Windows the file would become as large.
func initialMap() int {
	if runtime.GOOS == "windows" {
		return 0
	}
	return 1 << 30
}

// opened returns f, unless opening it failed.
func (f *File) opened(err error) (*File, error) {
	if err != nil {
		_ = f.letGo()
		return nil, err
	}
	return f, nil
}

// letGo gives up the mapping, the lock and the file.
func (f *File) letGo() error {
	err := f.mapping.close()
	if f.lease != nil {
		f.lease.end()
	}
	if f.db != nil {
		return errors.Join(err, f.db.Close())
	}
	_ = unlockFile(f.file) // a child process that is starting may share the descriptor
	return errors.Join(err, f.file.Close())
}

// ReadOnly reports whether the file was opened read-only.
func (f *File) ReadOnly() bool { return f.readOnly }

// Version returns the file's format version, and the one that it had when it was opened.
func (f *File) Version() (now, found int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.version, f.found
}

// Close deletes the blocks that only pins and stages held, and releases the file.
func (f *File) Close() error {
	if f.server != nil {
		f.server.stop()
	}
	f.writing.Lock()
	defer f.writing.Unlock()
	if errors.Is(f.failed, errs.ErrClosed) {
		return nil
	}
	sweep := !f.readOnly && f.checkPlace() == nil
	f.life.Lock()
	f.mu.Lock()
	f.closed = true
	if sweep {
		f.countFromRoot()
	}
	f.table = nil
	f.mu.Unlock()
	f.life.Unlock()

	var err error
	if sweep && len(f.garbage) > 0 {
		err = f.collect()
		if err == nil {
			err = f.mirror()
		} else if outOfSpace(err) {
			err = nil // the next writer collects them
		}
	}
	if sweep && err == nil {
		err = f.trim()
		if runtime.GOOS == "windows" {
			defer trimClosed(f.file.Name())
		}
	}
	f.failed = errs.ErrClosed
	return errors.Join(err, f.letGo())
}
