//go:build unix

package remote

import (
	"testing"
	"time"

	"github.com/samplestore/samplestore/internal/storetest/descriptors"
	"github.com/samplestore/samplestore/store"
)

func TestAPushOutlivesAShortageOfDescriptors(t *testing.T) {
	hurry(t)
	onEach(t, func(t *testing.T, r *Remote) {
		m := trained(t)
		m.edit(func(st *store.Store) {
			time.AfterFunc(3*shortPatience, descriptors.UseAllBut(t, 0))
			must(r.Push(t.Context(), st, nil))(t)
		})
		requireHolds(t, r, m.contents())
	})
}

func TestAPushToAFolderNeedsOnlyOneDescriptor(t *testing.T) {
	r, m := newFolder(t), trained(t)
	m.edit(func(st *store.Store) {
		defer descriptors.UseAllBut(t, 1)()
		must(r.Push(t.Context(), st, nil))(t)
	})
	requireHolds(t, r, m.contents())
}
