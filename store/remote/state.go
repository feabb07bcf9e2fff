package remote

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strconv"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/ondisk"
	"github.com/samplestore/samplestore/migrations"
	"github.com/samplestore/samplestore/store"
)

const (
	layoutVersion = 1
	statesFolder  = "states/"
	dataFolder    = "data/"
	// keptStates lets a reader still find the state that it has just seen listed.
	keptStates = 3
	// recentWrites is how many generations may pass before a writer asks whether its own was accepted.
	recentWrites = 32
	// maxMetadata bounds a state, an index and a pack's table. An index that large lists 10 TiB.
	maxMetadata = 1 << 30
)

// A role is the kind of writer that made an object.
type role string

const (
	pusher role = "push"
	pruner role = "prune"
)

// A published is one generation of a remote. Generation 0 is the empty remote, and is not stored.
type published struct {
	Layout     int        `msgpack:"layout"`
	Format     int        `msgpack:"format"` // the lowest version of a store that has its blocks
	Generation int        `msgpack:"generation"`
	PushEra    int        `msgpack:"push_era"`
	PruneEra   int        `msgpack:"prune_era"`
	Writes     []string   `msgpack:"writes"` // random ids of the last generations, this one last
	Root       blocks.Ref `msgpack:"root"`
	Indexes    []indexRef `msgpack:"indexes"` // oldest first
}

func (s *published) era(r role) *int {
	if r == pusher {
		return &s.PushEra
	}
	return &s.PruneEra
}

// dataPrefix starts the name of every object that a role writes on top of this state.
func (s *published) dataPrefix(r role) string {
	return fmt.Sprintf("%s%s-%d-", dataFolder, r, *s.era(r))
}

func stateName(generation int) string { return fmt.Sprintf("%s%012d", statesFolder, generation) }

var (
	statePattern = regexp.MustCompile(`^states/(\d{12})(\.[0-9a-f]{16}\.tmp)?$`)
	dataPattern  = regexp.MustCompile(`^data/(push|prune)-(\d{1,12})-[0-9a-f]{16}\.(pack|index|probe)(\.[0-9a-f]{16}\.tmp)?$`)
)

// outdated reports whether name is that of a state, or a draft of one, that is no longer kept.
func outdated(name string, newest int) bool {
	return statePattern.MatchString(name) && name < stateName(max(0, newest-keptStates+1))
}

func randomID() string {
	var id [8]byte
	_, _ = rand.Read(id[:]) // it never fails
	return hex.EncodeToString(id[:])
}

var (
	// errGone is damage, unless the remote has moved on.
	errGone     = errs.Corruptf("it is missing")
	errCutShort = errs.Corruptf("it is cut short")
)

func damaged(name string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		err = errGone
	}
	if errors.Is(err, store.ErrCorrupt) {
		return fmt.Errorf("the remote's %s: %w", name, err)
	}
	return err
}

// readManifest reads and checks the manifest that fills the first size bytes of an object.
func (s *session) readManifest(ctx context.Context, name string, size int, body any) error {
	if size < 0 || size > maxMetadata {
		return damaged(name, errs.Corruptf("%d bytes are too many", size))
	}
	block := make([]byte, size)
	err := s.read(ctx, name, 0, block)
	if err == nil {
		err = decodeManifest(block, body)
	}
	return damaged(name, err)
}

func decodeManifest(block []byte, body any) error {
	payload, err := ondisk.Open(ondisk.KindManifest, block)
	if err == nil {
		_, err = blocks.DecodeManifest(payload, body)
	}
	return err
}

func (s *session) listStates(ctx context.Context) (sizes map[string]int, newest int, err error) {
	sizes, err = s.objects.list(ctx, statesFolder)
	for name := range sizes {
		if match := statePattern.FindStringSubmatch(name); match != nil && match[2] == "" {
			generation, _ := strconv.Atoi(match[1])
			newest = max(newest, generation)
		}
	}
	return sizes, newest, err
}

func (s *session) readState(ctx context.Context, generation, size int) (st published, err error) {
	err = s.readManifest(ctx, stateName(generation), size, &st)
	switch {
	case err != nil:
	case st.Layout != layoutVersion || st.Format > migrations.Newest:
		err = errs.Errorf(errs.ErrVersion, "a newer release wrote it, in layout %d and store format %d", st.Layout, st.Format)
	case st.Generation != generation || st.Root.Kind != ondisk.KindManifest:
		err = damaged(stateName(generation), errs.Corruptf("it is not the state of that generation"))
	}
	return st, err
}

// newest loads the remote's state. Even with an error, the result has the generation that was listed.
func (s *session) newest(ctx context.Context) (*snapshot, error) {
	sizes, generation, err := s.listStates(ctx)
	snap := newSnapshot(s, published{Generation: generation})
	if err != nil || generation == 0 {
		return snap, err
	}
	st, err := s.readState(ctx, generation, sizes[stateName(generation)])
	if err == nil {
		snap.published = st
	}
	return snap, err
}

// whyEmpty returns the error for a remote that lists no state. A job that is
// given store.ErrNotFound trains from the start, so that is only for a remote that shows no sign of one.
func (s *session) whyEmpty(ctx context.Context) error {
	sizes, err := s.objects.list(ctx, dataFolder)
	if err != nil {
		return err
	}
	for name := range sizes {
		match := dataPattern.FindStringSubmatch(name)
		if match != nil && (role(match[1]) == pruner || match[2] != "0") {
			return damaged("state, which earlier pushes wrote under "+statesFolder, errGone)
		}
	}
	return errs.NotFoundf("nothing has been pushed there")
}

// publish makes next the generation after base, or gives errLost.
func (s *session) publish(ctx context.Context, base *published, r role, root blocks.Ref, indexes []indexRef) error {
	next, id := *base, randomID()
	next.Layout, next.Root, next.Indexes = layoutVersion, root, indexes
	next.Generation++
	*next.era(r) = next.Generation
	next.Writes = append(slices.Clone(base.Writes[max(0, len(base.Writes)-recentWrites+1):]), id)
	block, err := blocks.EncodeManifest(next)
	if err != nil {
		return err
	}
	created := s.create(ctx, stateName(next.Generation), block)
	if created != nil && !errors.Is(created, fs.ErrExist) && !errors.Is(created, fs.ErrNotExist) {
		return created
	}
	// The answer alone proves nothing. A retried request can collide with
	// itself, and a slow writer can take a name that was used and deleted.
	sizes, newest, err := s.listStates(ctx)
	if err != nil {
		return err
	}
	if created != nil || newest != next.Generation {
		winner, err := s.readState(ctx, newest, sizes[stateName(newest)])
		if err != nil || !slices.Contains(winner.Writes, id) {
			return errLost
		}
	}
	for name := range sizes {
		if outdated(name, newest) && s.objects.remove(ctx, name) != nil {
			break // a writer may lack the right to delete, and a prune will do it
		}
	}
	return nil
}

// checkExclusive refuses a service that ignores If-None-Match, on which racing pushes would both succeed.
func (s *session) checkExclusive(ctx context.Context, base *published) error {
	name, data := base.dataPrefix(pusher)+randomID()+".probe", []byte{0}
	if err := s.create(ctx, name, data); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	err := s.create(ctx, name, data)
	_ = s.objects.remove(ctx, name) // or a prune will
	switch {
	case errors.Is(err, fs.ErrExist):
		return nil
	case err != nil:
		return err
	}
	if _, newest, err := s.listStates(ctx); err == nil && newest != base.Generation {
		return errLost // and a prune may have taken the first copy
	}
	return errors.New("the service overwrites an object despite If-None-Match, so it could not keep two pushes apart")
}
