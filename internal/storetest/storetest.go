// Package storetest makes stores for tests, damages them, and checks those that tests leave behind.
package storetest

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/internal/audit"
	"github.com/samplestore/samplestore/store"
)

// CheckFile verifies a store, but not the files of its datasets in place, which tests change and remove.
func CheckFile(t testing.TB, path string) {
	report, err := store.Verify(context.Background(), path, nil)
	require.NotNil(t, report, err)
	require.Empty(t, slices.DeleteFunc(report.Damage, func(d store.Damage) bool { return d.Invariant == audit.InvariantSources }))
}

// VerifyAtEnd checks the store at path when the test ends, if there is one by then.
func VerifyAtEnd(t testing.TB, path string) {
	t.Cleanup(func() {
		if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
			CheckFile(t, path)
		}
	})
}
