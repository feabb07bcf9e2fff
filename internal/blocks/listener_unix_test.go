//go:build unix

package blocks

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/internal/storetest/descriptors"
)

var patientReader = Options{ReadOnly: true, Live: true, LockTimeout: 10 * time.Second}

func TestReadersOutliveACleanerOfTemporaryFiles(t *testing.T) {
	dir := must(os.MkdirTemp("/tmp", ""))(t) //nolint:usetesting // a socket's path must be short
	defer os.RemoveAll(dir)
	set(t, &socketDir, filepath.Join(dir, "sockets"))
	f, path := newWriter(t)
	ref := commit(t, f, 50_000, "first")[0]
	early := open(t, path, patientReader)
	for _, cleaned := range []string{must(socketPath(f.file))(t), socketDir} {
		require.NoError(t, os.RemoveAll(cleaned))
		churn(t, f, cleaned)
		require.Equal(t, f.Root(), open(t, path, patientReader).Root())
	}
	require.NoError(t, early.Check(ref))
}

func TestAWriterWithNoDescriptorLeftSavesAndServes(t *testing.T) {
	f, path := newWriter(t)
	file := must(os.Open(path))(t)
	defer file.Close()
	descriptors.UseAllBut(t, 1) // for the reader's end of the socket
	commit(t, f, 100, "text")
	s, lease, err := askWriter(file, time.Now().Add(10*time.Second))
	require.NoError(t, err)
	defer lease.end()
	require.Equal(t, f.Root(), s.root)
}

func TestASocketThatCouldNotBeMadeIsMadeLater(t *testing.T) {
	f, path := newWriter(t)
	f.server.stop()
	free := descriptors.UseAllBut(t, 0)
	f.server = serve(f)
	free()
	open(t, path, patientReader)
}
