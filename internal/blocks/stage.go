package blocks

import (
	"bytes"
	"slices"

	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/ondisk"
	"github.com/samplestore/samplestore/pool"
)

// TransactionBytes bounds a transaction, since bbolt keeps a copy of all of it on the heap. Tests lower it.
var TransactionBytes = 16 << 20

// Buffers lends the memory of blocks and batches, for all files.
var Buffers = pool.NewElastic(64 << 20)

// Buffer borrows size bytes, not zeroed.
func Buffer(size int) pool.Buffer[byte] {
	buf, _ := pool.GetDirty[byte](Buffers, size) // an elastic pool refuses only negative sizes
	return buf
}

// A Stage collects new blocks, and holds them until Release. Full transactions are written in
// the background. After a failure every call but Release fails. It is for one goroutine.
type Stage struct {
	f       *File
	known   map[Ref]bool
	held    []Ref
	pending []pending
	size    int // of pending

	inFlight []pending
	result   chan error
	err      error
}

type pending struct {
	ref   Ref
	block []byte
	loan  pool.Buffer[byte]
}

// Stage starts a set of writes. The caller must Release it.
func (f *File) Stage() *Stage {
	s := &Stage{f: f, known: map[Ref]bool{}, result: make(chan error, 1)}
	if f.readOnly {
		s.err = errs.ErrReadOnly
	}
	return s
}

// Put adds a sealed block, unless the file already has an intact copy. The block
// must not change until Flush, Commit or Release returns.
func (s *Stage) Put(block []byte) (Ref, error) { return s.PutLoan(block, pool.Buffer[byte]{}) }

// PutLoan is Put for a block in a borrowed buffer, which the stage gives back.
func (s *Stage) PutLoan(block []byte, loan pool.Buffer[byte]) (Ref, error) {
	ref := RefOf(block)
	if s.err != nil || s.known[ref] || s.share(ref, block) {
		_ = loan.Release()
		return ref, s.err
	}
	s.known[ref] = true
	s.pending = append(s.pending, pending{ref, block, loan})
	s.size += max(len(block), pageSize)
	if s.size >= TransactionBytes && s.wait() == nil {
		batch := s.take()
		go func() { s.result <- s.f.write(batch, change{}) }()
	}
	return ref, s.err
}

// PutPayload adds a block with a copy of payload.
func (s *Stage) PutPayload(kind ondisk.Kind, payload []byte) (Ref, error) {
	return s.Put(ondisk.Wrap(kind, payload))
}

// PutManifest adds the manifest of body. Each block that it lists must be in this
// stage, or held by something else until Flush or Commit returns.
func (s *Stage) PutManifest(body any) (Ref, error) {
	block, err := EncodeManifest(body)
	if err != nil {
		return Ref{}, err
	}
	return s.Put(block)
}

// share holds the stored copy of a block, if there is one and it has the same bytes.
func (s *Stage) share(ref Ref, block []byte) (same bool) {
	f := s.f
	f.mu.Lock()
	var stored []byte
	if e := f.table[ref]; e != nil && e.data != nil {
		stored = e.data
		f.hold(ref)
		s.held = append(s.held, ref)
	}
	f.mu.Unlock()
	if stored != nil {
		_ = f.Guard(func() error {
			same = bytes.Equal(fetch(stored), block)
			return nil
		})
		s.known[ref] = same
	}
	return same
}

func (s *Stage) take() []pending {
	s.inFlight = append([]pending{}, s.pending...)
	s.pending = s.pending[:0]
	s.size = 0
	return s.inFlight
}

// wait settles the transaction in flight, if there is one.
func (s *Stage) wait() error {
	if s.inFlight == nil {
		return s.err
	}
	s.err = <-s.result
	for _, p := range s.inFlight {
		if s.err == nil {
			s.held = append(s.held, p.ref)
		}
		_ = p.loan.Release()
	}
	s.inFlight = nil
	return s.err
}

// Flush writes the blocks put so far, after which they can be read and pinned.
func (s *Stage) Flush() error {
	if s.wait() == nil && len(s.pending) > 0 {
		s.result <- s.f.write(s.take(), change{})
	}
	return s.wait()
}

// Commit writes the remaining blocks and makes root the file's root, durably and all or nothing.
// Callers take turns, since each replaces the last one's root.
func (s *Stage) Commit(root Ref) error { return s.commit(change{root: &root}) }

func (s *Stage) commit(c change) error {
	if s.wait() == nil {
		s.result <- s.f.write(s.take(), c)
	}
	return s.wait()
}

// Release ends the stage, and may be repeated. Its blocks stay only if the root or a pin reaches them.
func (s *Stage) Release() {
	_ = s.wait()
	for _, p := range s.pending {
		_ = p.loan.Release()
	}
	s.f.Unpin(s.held...)
	s.held, s.pending, s.known, s.err = nil, nil, nil, errs.ErrClosed
}

// Manifest is File.Manifest, but also finds a manifest that the stage has not yet written.
func (s *Stage) Manifest(ref Ref, body any) error {
	for _, batch := range [][]pending{s.pending, s.inFlight} {
		if i := slices.IndexFunc(batch, func(p pending) bool { return p.ref == ref }); i >= 0 {
			_, err := DecodeManifest(batch[i].block[ondisk.HeaderSize:], body)
			return err
		}
	}
	return s.f.Manifest(ref, body)
}
