//go:build unix

package store

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestDescriptorIsNoSource(t *testing.T) {
	f := must(os.Create(filepath.Join(t.TempDir(), "lines.txt")))(t)
	defer f.Close()
	_, err := newStore(t).describeSource(fmt.Sprint("/dev/fd/", f.Fd()))
	require.ErrorIs(t, err, ErrInvalid)
}
