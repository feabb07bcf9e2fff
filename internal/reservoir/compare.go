package reservoir

import (
	"errors"
	"slices"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/state"
)

// AllOnlyDrawn reports whether OnlyDrawn holds for each reservoir of a head, and none was removed.
func AllOnlyDrawn(from blocks.ManifestReader, old, now state.Head) bool {
	removed := func(r state.Reservoir) bool { return now.Reservoir(r.Name).IsZero() }
	changed := func(r state.Reservoir) bool { return !OnlyDrawn(from, old.Reservoir(r.Name), r.Manifest) }
	return !slices.ContainsFunc(old.Reservoirs, removed) && !slices.ContainsFunc(now.Reservoirs, changed)
}

// SamplesBeyond has, for each reservoir of head whose samples other lacks, how many more it has been offered.
func SamplesBeyond(from blocks.ManifestReader, head, other state.Head) map[string]int {
	samples := map[string]int{}
	for _, r := range head.Reservoirs {
		if r.Manifest == other.Reservoir(r.Name) {
			continue
		}
		m, err := LoadManifest(from, r.Manifest)
		kept := ManifestAt(from, other.Reservoir(r.Name))
		switch more := m.Header.Seen - kept.Header.Seen; {
		case errors.Is(err, errs.ErrVersion): // a later release can tell what it has
			samples[r.Name] = 0
		case m.Header.Seen == 0 || m.SameSamples(kept):
		case more < 0: // it was removed and made again
			samples[r.Name] = m.Header.Seen
		default:
			samples[r.Name] = more
		}
	}
	return samples
}
