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

	"github.com/samplestore/samplestore/migrations"
)

// Options say how to open a file.
type Options struct {
	ReadOnly    bool
	Create      bool          // a missing file
	LockTimeout time.Duration // how long to wait for other processes
}

// A File is an open store file. It is safe for concurrent use.
type File struct {
	db       *bolt.DB // holds the lock, and does the writing
	file     *os.File // db's
	readOnly bool

	// life is held shared while mapped bytes are in use, and exclusively to unmap them.
	life   sync.RWMutex
	closed bool

	// writing orders transactions, and guards the fields below it.
	writing sync.Mutex
	nextID  uint64
	failed  error // why no more may be written

	mu      sync.Mutex // guards the fields below it, and is never held during a write
	root    Ref
	table   map[Ref]*entry
	garbage []address // blocks to delete
	mapping mapping
}

// Open opens the file at path. It never writes to a file that is not a sound store.
func Open(path string, o Options) (*File, error) {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) && o.Create {
		if err := create(path); err != nil {
			return nil, err
		}
	}
	for deadline := time.Now().Add(o.LockTimeout); ; time.Sleep(10 * time.Millisecond) {
		f, err := tryOpen(path, o.ReadOnly)
		if !errors.Is(err, ErrLocked) || time.Now().After(deadline) {
			return f, err
		}
	}
}

func tryOpen(path string, readOnly bool) (*File, error) {
	// A read-only bbolt open reads only the meta pages, so the rest is checked under its lock.
	db, file, err := lock(path, true)
	if err != nil {
		return nil, err
	}
	s, err := surveyFile(file, !readOnly)
	if err == nil && !readOnly {
		if err := db.Close(); err != nil {
			return nil, err
		}
		if db, file, err = relock(path, s.txid); err != nil {
			return nil, err
		}
	}
	f := &File{db: db, file: file, readOnly: readOnly, mapping: mapping{file: file}}
	if err == nil {
		err = f.load(s)
	}
	if err != nil {
		return nil, errors.Join(err, f.mapping.close(), db.Close())
	}
	return f, nil
}

// relock takes the writer's lock on a file that was sound at commit txid.
func relock(path string, txid uint64) (*bolt.DB, *os.File, error) {
	db, file, err := lock(path, false)
	if err != nil {
		return nil, nil, err
	}
	m, err := readMeta(file)
	if err == nil && m.txid != txid {
		err = fmt.Errorf("%w by another writer", ErrLocked)
	}
	if err != nil {
		return nil, nil, errors.Join(err, db.Close())
	}
	return db, file, nil
}

// lock opens the file in bbolt without waiting.
func lock(path string, shared bool) (db *bolt.DB, file *os.File, err error) {
	db, err = bolt.Open(path, 0, &bolt.Options{
		ReadOnly:     shared,
		Timeout:      time.Nanosecond,
		FreelistType: bolt.FreelistMapType,
		NoStatistics: true,
		OpenFile: func(name string, flag int, _ fs.FileMode) (*os.File, error) {
			if file, err = os.OpenFile(name, flag&^os.O_CREATE, 0); err != nil {
				return nil, err
			}
			// bbolt would take an empty file for a new one.
			if _, err := readMeta(file); err != nil {
				return nil, errors.Join(err, file.Close())
			}
			return file, nil
		},
	})
	switch {
	case !errors.Is(err, bolterrors.ErrTimeout):
		return db, file, err
	case shared:
		return nil, nil, fmt.Errorf("%w: it is open for writing elsewhere", ErrLocked)
	default:
		return nil, nil, fmt.Errorf("%w: it is open for reading elsewhere", ErrLocked)
	}
}

// create makes an empty store under a temporary name, and links it to path unless another process won.
func create(path string) (err error) {
	tmp, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".new-*")
	if err != nil {
		return fmt.Errorf("creating the store: %w", err)
	}
	defer os.Remove(tmp.Name()) //nolint:errcheck // a leftover is harmless
	db, err := bolt.Open(tmp.Name(), 0, &bolt.Options{
		PageSize: pageSize,
		OpenFile: func(string, int, fs.FileMode) (*os.File, error) { return tmp, nil },
	})
	if err != nil {
		return err
	}
	err = migrations.Apply(0, migrator(db))
	for range 2 { // both meta pages
		if err == nil {
			err = db.Update(func(tx *bolt.Tx) error { return putRoot(tx, Ref{}, 1) })
		}
	}
	if err := errors.Join(err, db.Close()); err != nil {
		return err
	}
	if err := os.Link(tmp.Name(), path); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncDir(filepath.Dir(path))
}

func syncDir(path string) error {
	if runtime.GOOS == "windows" {
		return nil // it cannot sync a directory
	}
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

type migrationTx struct{ tx *bolt.Tx }

func migrator(db *bolt.DB) migrations.Update {
	return func(step func(migrations.Tx) error) error {
		return db.Update(func(tx *bolt.Tx) error { return step(migrationTx{tx}) })
	}
}

func (m migrationTx) CreateBucket(name string) error {
	_, err := m.tx.CreateBucket([]byte(name))
	return err
}

func (m migrationTx) Put(bucket, key string, value []byte) error {
	return m.tx.Bucket([]byte(bucket)).Put([]byte(key), value)
}

// ReadOnly reports whether the file was opened read-only.
func (f *File) ReadOnly() bool { return f.readOnly }

// Close deletes the blocks that only pins and stages held, and releases the file.
func (f *File) Close() error {
	f.writing.Lock()
	defer f.writing.Unlock()
	if errors.Is(f.failed, ErrClosed) {
		return nil
	}
	f.life.Lock()
	f.mu.Lock()
	f.closed = true
	sweep := !f.readOnly && f.failed == nil
	if sweep {
		f.countFromRoot()
	}
	f.table = nil
	f.mu.Unlock()
	f.life.Unlock()

	var err error
	if sweep {
		err = f.collect()
	}
	f.failed = ErrClosed
	return errors.Join(err, f.mapping.close(), f.db.Close())
}
