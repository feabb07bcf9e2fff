//go:build unix

package dataset_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/internal/dataset"
	. "github.com/samplestore/samplestore/internal/storetest"
	. "github.com/samplestore/samplestore/store"
)

func TestDescriptorIsNoSource(t *testing.T) {
	f := Must(os.Create(filepath.Join(t.TempDir(), "lines.txt")))(t)
	defer f.Close()
	err := dataset.UseFile(Must(NewStore(t).CreateDataset("d", nil))(t), fmt.Sprint("/dev/fd/", f.Fd()))
	require.ErrorIs(t, err, ErrInvalid)
}
