package blocks

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	bolt "go.etcd.io/bbolt"

	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/ondisk"
	"github.com/samplestore/samplestore/migrations"
)

func editWithBolt(t *testing.T, path string, edit func(*bolt.Tx) error) {
	db := must(bolt.Open(path, 0o600, &bolt.Options{PageSize: pageSize}))(t)
	require.NoError(t, errors.Join(db.Update(edit), db.Close()))
}

func TestBboltAgreesWithWhatIsWrittenBehindItsBack(t *testing.T) {
	f, path := newWriter(t)
	for i := range 30 {
		commit(t, f, 3000*i+10, fmt.Sprint(i), "kept")
	}
	require.NoError(t, f.Close())
	editWithBolt(t, path, func(tx *bolt.Tx) (err error) {
		for problem := range tx.Check() {
			err = errors.Join(err, problem)
		}
		return err
	})
}

func TestABlockLivesWhileSomethingHoldsIt(t *testing.T) {
	f, path := newWriter(t)
	refs := commit(t, f, 50_000, "pinned", "dropped")
	f.Pin(refs[0])
	for i := range 50 {
		commit(t, f, 50_000, fmt.Sprint(i))
	}
	require.NoError(t, f.Check(refs[0]))
	require.False(t, f.Has(refs[1]))
	if runtime.GOOS != "windows" { // there an open file is as large as its mapping
		require.Less(t, sizeOf(t, path), 10*50_000, "space is reused")
	}
	f.Unpin(refs[0])
	require.False(t, f.Has(refs[0]))
	require.NoError(t, f.Close())
	require.Less(t, sizeOf(t, path), 10*50_000, "space is reused")
}

func TestEitherMetaPageHasTheLastCommit(t *testing.T) {
	for page := range 2 {
		f, path := newWriter(t)
		commit(t, f, 100, "old")
		commit(t, f, 100, "new")
		killed := path + ".killed"
		require.NoError(t, os.WriteFile(killed, must(os.ReadFile(path))(t), 0o600))
		flip(t, killed, page*pageSize+pageHeaderSize+16)

		reader := open(t, killed, readOnly)
		require.Equal(t, f.Root(), reader.Root())
		require.ErrorIs(t, reader.CheckPages(0), errs.ErrCorrupt)
		require.NoError(t, reader.Close())
		require.NoError(t, open(t, killed, Options{}).CheckPages(0), "a writer mends it")
	}
}

func TestAnOldCopyOfTheRootPointerIsRefused(t *testing.T) {
	f, path := newWriter(t)
	commit(t, f, 100, "old")
	old := must(readMeta(f.file))(t).root
	page := make([]byte, pageSize)
	must(f.file.ReadAt(page, int64(old)*pageSize))(t)
	commit(t, f, 100, "new")
	now := must(readMeta(f.file))(t).root
	whole := must(os.ReadFile(path))(t)
	copy(whole[now*pageSize+8:], page[8:]) // as if the disk had lost the write
	require.NoError(t, os.WriteFile(path+".stale", whole, 0o600))
	_, err := Open(path+".stale", readOnly)
	require.ErrorContains(t, err, "the root pointer is of transaction")
}

func TestADamagedBlockIsWrittenAgainAndItsPagesComeBack(t *testing.T) {
	f, path := newWriter(t)
	ref := commit(t, f, 9000, "text")[0]
	flip(t, path, offsetOf(f, ref)+100)
	flip(t, path, offsetOf(f, ref)-blockOffset+12) // the count of pages that bbolt would free
	require.ErrorIs(t, f.Check(ref), errs.ErrCorrupt)
	commit(t, f, 9000, "text", "more")
	require.NoError(t, f.Check(ref))
	require.NoError(t, f.Close())
	require.Len(t, must(surveyFile(open(t, path, readOnly).file, true))(t).addresses, 3)
}

func TestNothingIsCollectedWhileABlockIsMissing(t *testing.T) {
	f, path := newWriter(t)
	ref := commit(t, f, 100, "text")[0]
	a, _ := f.locate(ref)
	require.NoError(t, f.Close())
	key := a.key()
	a.ref.Hash[15] ^= 1
	require.NoError(t, os.WriteFile(path, bytes.ReplaceAll(must(os.ReadFile(path))(t), key, a.key()), 0o600))

	f = open(t, path, Options{})
	require.False(t, f.Has(ref))
	require.NoError(t, f.Close())
	require.True(t, open(t, path, readOnly).Has(a.ref), "the block is still there, under its damaged name")
}

func TestOtherFilesAreRefusedAndLeftAlone(t *testing.T) {
	f, path := newWriter(t)
	commit(t, f, 50_000, "text")
	require.NoError(t, f.Close())
	whole := must(os.ReadFile(path))(t)
	editWithBolt(t, path, func(tx *bolt.Tx) error {
		newer := ondisk.Wrap(ondisk.KindFormat, []byte{migrations.Newest + 1, 0, 0, 0})
		return tx.Bucket([]byte(migrations.MetaBucket)).Put([]byte(migrations.FormatKey), newer)
	})
	editWithBolt(t, path+".other", func(*bolt.Tx) error { return nil })

	for name, c := range map[string]struct {
		contents []byte
		want     error
	}{
		"empty":           {nil, ErrNotStore},
		"text":            {[]byte("a,b\n1,2\n"), ErrNotStore},
		"zeros":           {make([]byte, 1<<16), ErrNotStore},
		"another's bbolt": {must(os.ReadFile(path + ".other"))(t), ErrNotStore},
		"one page":        {whole[:pageSize], errs.ErrCorrupt},
		"half":            {whole[:len(whole)/2], errs.ErrCorrupt},
		"newer":           {must(os.ReadFile(path))(t), errs.ErrVersion},
	} {
		path := filepath.Join(t.TempDir(), "file")
		require.NoError(t, os.WriteFile(path, c.contents, 0o600))
		for _, o := range []Options{{Create: true}, readOnly} {
			_, err := Open(path, o)
			require.ErrorIs(t, err, c.want, name)
		}
		require.ErrorIs(t, Compact(path, 0, copyAll), c.want, name)
		require.ErrorIs(t, Build(path, nil), fs.ErrExist, name)
		require.Equal(t, string(c.contents), string(must(os.ReadFile(path))(t)), name)
	}
	_, err := Scavenge(t.Context(), path, 0)
	require.ErrorIs(t, err, errs.ErrVersion)
	_, err = Open(t.TempDir(), Options{Create: true})
	require.ErrorIs(t, err, ErrNotStore)
}

func TestAWriterMigratesAndAReaderDoesNot(t *testing.T) {
	// Format 0 is a file with no buckets for blocks.
	path := filepath.Join(t.TempDir(), "old.db")
	editWithBolt(t, path, func(tx *bolt.Tx) error {
		meta := must(tx.CreateBucket([]byte(migrations.MetaBucket)))(t)
		return errors.Join(meta.Put([]byte(migrations.FormatKey), ondisk.Wrap(ondisk.KindFormat, make([]byte, 4))), putRoot(tx, Ref{}, 1))
	})
	reader := open(t, path, readOnly)
	require.Zero(t, versionOf(reader))
	require.NoError(t, reader.Close())
	f := open(t, path, Options{})
	_, found := f.Version()
	require.Zero(t, found)
	commit(t, f, 10, "text")
	require.NoError(t, f.Close())
	require.Equal(t, migrations.Current, versionOf(open(t, path, readOnly)))
}

func TestABuildLeavesAWholeStoreOrNothing(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, strings.Repeat("n", 250))
	failure := errors.New("failure")
	require.ErrorIs(t, Build(path, func(f *File) error {
		commit(t, f, 100, "text")
		require.NoFileExists(t, path)
		require.ErrorIs(t, Build(path, nil), errs.ErrLocked)
		return failure
	}), failure)
	require.Empty(t, must(os.ReadDir(dir))(t))

	require.NoError(t, os.WriteFile(partialName(path), []byte("a killed builder's"), 0o600))
	require.NoError(t, Build(path, func(*File) error { return nil }))
	require.Len(t, must(os.ReadDir(dir))(t), 1)
}

func TestLinksAndPermissionsSurvive(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("needs Unix permissions")
	}
	link, target := filepath.Join(t.TempDir(), "link.db"), filepath.Join(t.TempDir(), "real.db")
	require.NoError(t, os.Symlink(must(filepath.Rel(filepath.Dir(link), target))(t), link))
	require.NoError(t, open(t, link, Options{Create: true}).Close())
	require.Equal(t, fs.FileMode(0o600), must(os.Lstat(target))(t).Mode())

	require.NoError(t, os.Chmod(target, 0o640))
	require.NoError(t, Compact(link, 0, copyAll))
	require.Equal(t, fs.FileMode(0o640), must(os.Lstat(target))(t).Mode())
	must(os.Readlink(link))(t)
}

func TestAWriterNeverGetsAFileThatWasReplaced(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("an open file cannot be replaced")
	}
	f, path := newWriter(t)
	require.ErrorIs(t, Compact(path, 0, copyAll), errs.ErrLocked)
	require.NoError(t, f.Close())
	late := must(openRegular(path, os.O_RDWR))(t)
	require.NoError(t, Compact(path, 0, copyAll))
	_, err := late.opened(late.lock())
	require.ErrorIs(t, err, errs.ErrLocked)
}

func TestAWriterWaitsOutAReader(t *testing.T) {
	f, path := newWriter(t)
	require.NoError(t, f.Close())
	reader := open(t, path, readOnly)
	_, err := Open(path, Options{})
	require.ErrorContains(t, err, "open for reading elsewhere")
	time.AfterFunc(50*time.Millisecond, func() { _ = reader.Close() })
	open(t, path, Options{LockTimeout: time.Minute})
}

func TestAFileCutShortUnderAReaderIsAnError(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("a mapped file cannot be cut")
	}
	f, path := newWriter(t)
	ref := commit(t, f, 50_000, "text")[0]
	require.NoError(t, f.Close())
	reader := open(t, path, readOnly)
	require.NoError(t, os.Truncate(path, 2*pageSize))
	require.ErrorIs(t, reader.Check(ref), errs.ErrCorrupt)
}

func copyAll(to, from *File) error { return to.CopyRoot(context.Background(), from, from.Root(), nil) }
