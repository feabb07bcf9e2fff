package blocks

import (
	"net"
	"slices"
	"sync"
	"time"
)

// A writer sends each reader that connects
//
//	format version u32 | root ref | count u32 | count × (ref | id u64 | page u64)
//
// and keeps those blocks where they are until either side hangs up. Readers send nothing.
const (
	addressSize = refSize + 16
	sendTimeout = 10 * time.Second
)

// The bounds on live readers, past which the oldest are cut off. Tests lower them.
var (
	// Each takes one of the job's descriptors.
	maxReaders = min(256, DescriptorLimit()/4)
	// All readers together pin no more than pinnedTimes the saved state, and pinnedSlack bytes.
	pinnedTimes, pinnedSlack = 3, 256 << 20
)

// A server lends the saved state to readers in other processes. Commits never wait for it.
type server struct {
	f        *File
	listener *listener
	stop     func()
	running  sync.WaitGroup

	mu      sync.Mutex
	readers []*reader // oldest first
}

type reader struct {
	root   Ref
	survey []byte // kept for the newest reader only, in case the next has the same root
	hangUp func() // returns once the other side can tell
}

func serve(f *File) *server {
	s := &server{f: f, listener: newListener(f.file)}
	s.stop = sync.OnceFunc(func() {
		s.listener.close()
		s.running.Wait()
	})
	s.running.Go(s.accept)
	return s
}

// accept admits one reader at a time, so that readers take at most one of the trainer's cores.
func (s *server) accept() {
	for conn := s.listener.accept(); conn != nil; conn = s.listener.accept() {
		s.admit(conn)
	}
	for _, r := range s.list() {
		r.hangUp()
	}
}

func (s *server) list() []*reader {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.readers)
}

func (s *server) drop(r *reader) {
	r.hangUp()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.readers = slices.DeleteFunc(s.readers, func(other *reader) bool { return other == r })
}

func (s *server) admit(conn net.Conn) {
	_ = conn.SetWriteDeadline(time.Now().Add(sendTimeout))
	r := &reader{root: s.f.pinRoot(), hangUp: sync.OnceFunc(func() { _ = conn.Close() })}
	version, _ := s.f.Version() // after the pin, so that it is high enough for that root
	if _, err := conn.Write(le.AppendUint32(nil, uint32(version))); err != nil {
		r.hangUp()
		s.f.Unpin(r.root)
		return
	}
	older := s.list() // after the pin, so one of the same root has held its addresses until now
	if n := len(older); n > 0 && older[n-1].root == r.root {
		r.survey = older[n-1].survey
	}
	allowed := len(older)
	if r.survey == nil {
		r.survey, allowed = s.describe(r.root, older)
	}
	for i, other := range older {
		other.survey = nil
		if len(older)-i > min(allowed, maxReaders-1) {
			s.drop(other)
		}
	}
	s.mu.Lock()
	s.readers = append(s.readers, r)
	s.mu.Unlock()
	survey := r.survey
	s.running.Go(func() {
		if _, err := conn.Write(survey); err == nil {
			_, _ = conn.Read(make([]byte, 1))
		}
		s.drop(r)
		s.f.Unpin(r.root)
	})
}

// describe returns the survey of root, and how many of the newest other readers fit in the bound beside it.
// What a reader pins never grows, so the bound need only be applied here.
func (s *server) describe(root Ref, others []*reader) (survey []byte, allowed int) {
	seen := map[Ref]bool{}
	addresses, size := s.f.addresses(root, seen)
	survey = le.AppendUint32(appendRef(nil, root), uint32(len(addresses)))
	for _, a := range addresses {
		survey = le.AppendUint64(le.AppendUint64(appendRef(survey, a.ref), a.id), a.page)
	}
	limit := pinnedTimes*size + pinnedSlack
	for _, r := range slices.Backward(others) {
		_, more := s.f.addresses(r.root, seen)
		size += more
		if size > limit {
			break
		}
		allowed++
	}
	return survey, allowed
}

func (f *File) pinRoot() Ref {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.hold(f.root)
	return f.root
}

// addresses returns those of the blocks under root that are in the file and not in seen, and their size there.
func (f *File) addresses(root Ref, seen map[Ref]bool) (found []address, size int) {
	for _, ref := range f.Reach(root, seen) {
		if a, ok := f.locate(ref); ok {
			found = append(found, a)
			size += int(a.pages()) * pageSize
		}
	}
	return found, size
}

func (f *File) locate(ref Ref) (address, bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if e := f.table[ref]; e != nil && e.data != nil {
		return e.address, true
	}
	return address{}, false
}
