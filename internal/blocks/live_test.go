package blocks

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/internal/errs"
)

// churn makes commits that reuse all the space that nothing holds.
func churn(t *testing.T, f *File, tag string) {
	for i := range 8 {
		commit(t, f, 50_000, fmt.Sprint(tag, i, "a"), fmt.Sprint(tag, i, "b"))
	}
}

func TestALiveReaderKeepsItsView(t *testing.T) {
	f, path := newWriter(t)
	ref := commit(t, f, 50_000, "first")[0]
	reader := open(t, path, liveReader)
	require.Equal(t, f.Root(), reader.Root())
	churn(t, f, "x")
	require.NoError(t, reader.Check(ref))
	require.NoError(t, reader.CheckPages(0))

	flip(t, path, offsetOf(reader, ref)+99)
	require.ErrorIs(t, reader.Check(ref), errs.ErrCorrupt, "while the writer holds it, a bad block is damage")

	require.NoError(t, reader.Close())
	require.Eventually(t, func() bool { return !f.Has(ref) }, time.Minute, time.Millisecond)
}

func TestAReaderWithNoLockGetsItsBytesOrErrChanged(t *testing.T) {
	f, path := newWriter(t)
	ref := commit(t, f, 50_000, "first")[0]
	readers := []*File{open(t, path, liveReader)}
	require.NoError(t, f.Close())
	readers = append(readers, open(t, path, Options{ReadOnly: true, Yield: true}))

	f = open(t, path, Options{})
	commit(t, f, 50_000, "first", "second")
	for _, reader := range readers {
		require.NoError(t, reader.Check(ref))
	}
	churn(t, f, "x")
	flip(t, path, offsetOf(readers[0], ref)+99) // in case its pages were passed over
	for _, reader := range readers {
		require.Equal(t, errs.ErrChanged, reader.Check(ref))
	}
}

func TestStuckReadersPinABoundedAmount(t *testing.T) {
	set(t, &pinnedSlack, 0)
	f, path := newWriter(t)
	var readers []*File
	for i := range 60 {
		commit(t, f, 100_000, fmt.Sprint(i, "."))
		readers = append(readers, open(t, path, liveReader))
	}
	require.Less(t, sizeOf(t, path), 12*100_000)
	require.True(t, readers[0].lease.lapsed())
	require.False(t, readers[58].lease.lapsed())
}

func TestReadersAreBoundedInNumber(t *testing.T) {
	set(t, &maxReaders, 4)
	f, path := newWriter(t)
	commit(t, f, 100, "text")
	socket := must(socketPath(f.file))(t)
	for range 20 { // these never read
		conn := must(net.Dial("unix", socket))(t)
		defer conn.Close()
	}
	reader := open(t, path, liveReader)
	require.Len(t, f.server.list(), 4)
	churn(t, f, "x")
	require.NoError(t, reader.Check(reader.Root()))
}

func TestTheSocketFollowsTheFileNotItsPath(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("an open file cannot be renamed")
	}
	dir := filepath.Join(t.TempDir(), strings.Repeat("long", 50), strings.Repeat("path", 50))
	require.NoError(t, os.MkdirAll(dir, 0o700))
	path := filepath.Join(dir, "test.db")
	first := open(t, path, Options{Create: true, Live: true})
	commit(t, first, 100, "first")
	require.NoError(t, os.Rename(path, path+".moved"))
	second := open(t, path, Options{Create: true, Live: true})
	commit(t, second, 100, "second")
	require.Equal(t, first.Root(), open(t, path+".moved", liveReader).Root())
	require.Equal(t, second.Root(), open(t, path, liveReader).Root())
	require.Len(t, must(os.ReadDir(dir))(t), 2, "there is no side file")
}

func TestASocketThatIsDeadOrSilent(t *testing.T) {
	f, path := newWriter(t)
	socket := must(socketPath(f.file))(t)
	require.NoError(t, f.Close())
	require.NoFileExists(t, socket)

	f = open(t, path, Options{})
	silent := must(net.Listen("unix", socket))(t).(*net.UnixListener) // like a writer that is stopped
	_, err := Open(path, Options{ReadOnly: true, Live: true})
	require.ErrorIs(t, err, errs.ErrLocked)
	silent.SetUnlinkOnClose(false) // and then killed
	require.NoError(t, silent.Close())
	_, err = Open(path, Options{ReadOnly: true, Live: true})
	require.ErrorIs(t, err, errs.ErrLocked)

	require.NoError(t, f.Close())
	open(t, path, Options{Live: true})
	open(t, path, liveReader)
}

func TestNoSocketInAFolderThatOthersCanReach(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("needs Unix permissions")
	}
	shared := t.TempDir()
	require.NoError(t, os.Chmod(shared, 0o755))
	for _, dir := range []string{shared, filepath.Join(shared, "cannot", "be", "made")} {
		set(t, &socketDir, dir)
		f, path := newWriter(t)
		commit(t, f, 100, "text")
		_, err := Open(path, Options{ReadOnly: true, Live: true})
		require.ErrorIs(t, err, errs.ErrLocked)
		require.Empty(t, must(os.ReadDir(shared))(t))
		require.NoError(t, f.Close()) // its listener reads socketDir
	}
}

func TestPagesAreCheckedSoundlyBesideABusyWriter(t *testing.T) {
	f, path := newWriter(t)
	reader := open(t, path, liveReader)
	stop, results := make(chan struct{}), make(chan error)
	go func() {
		for {
			if err := reader.CheckPages(time.Minute); err != nil {
				results <- err
				return
			}
			select {
			case <-stop:
				results <- nil
				return
			default:
			}
		}
	}()
	for i := range 10 {
		churn(t, f, fmt.Sprint(i))
	}
	close(stop)
	require.NoError(t, <-results)

	flip(t, path, int(must(readMeta(f.file))(t).freelist)*pageSize+pageHeaderSize+1)
	require.ErrorIs(t, reader.CheckPages(0), errs.ErrCorrupt)
	flip(t, path, int(must(readMeta(f.file))(t).freelist)*pageSize+pageHeaderSize+1)
}
