// Package storetest makes stores for tests, damages them, and checks those that tests leave behind.
package storetest

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/internal/audit"
	"github.com/samplestore/samplestore/store"
)

// VerifyAtEnd verifies the store at path when the test ends, if there is one by then.
func VerifyAtEnd(t testing.TB, path string) {
	t.Cleanup(func() {
		report, err := store.Verify(context.Background(), path, nil)
		if report != nil {
			require.Empty(t, slices.DeleteFunc(report.Damage, func(d store.Damage) bool { return d.Invariant == audit.InvariantSources }))
		} else if !errors.Is(err, store.ErrNotFound) {
			require.NoError(t, err)
		}
	})
}
