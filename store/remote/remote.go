package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/samplestore/samplestore/internal/errs"
)

// ErrConflict means that a push or pull was refused, since it would overwrite work that its source does not have.
// Other errors are those of package store.
var ErrConflict = errs.ErrConflict

// Options say how to reach object storage. What they leave empty comes from
// the standard AWS environment variables, shared files and roles.
type Options struct {
	// EndpointURL is the http:// or https:// address of a service other than Amazon S3.
	EndpointURL string
	// Profile names a profile in the shared AWS files, to use in place of any keys in the environment.
	Profile string
}

// A Remote is the place of one store's copy. It needs no closing, and is safe for concurrent use.
type Remote struct {
	url      string
	objects  backend
	packSize int
}

const defaultPackSize = 16 << 20

// A backend holds whole, unchanging objects. A missing one is fs.ErrNotExist.
type backend interface {
	// create is durable and all or nothing. If the name is taken it gives fs.ErrExist.
	create(ctx context.Context, name string, data []byte) error
	// read fills dst from an offset. If the object is too short it gives store.ErrCorrupt.
	read(ctx context.Context, name string, offset int, dst []byte) error
	// list returns the size of each object whose name has a prefix, which includes the folder.
	list(ctx context.Context, prefix string) (map[string]int, error)
	// remove succeeds if the object is already gone.
	remove(ctx context.Context, name string) error
}

// Open returns the remote at s3://BUCKET/PREFIX, or in a folder given as a path or a file:// URL.
// It makes no request. The bucket, or the folder's parent, must exist, and the first push makes the rest.
func Open(url string, options *Options) (*Remote, error) {
	r := &Remote{url: url, packSize: defaultPackSize}
	var err error
	// No message repeats a URL until it is known to hold no secret.
	switch scheme, rest, isURL := strings.Cut(url, "://"); {
	case url == "":
		err = errs.Invalidf("the remote's URL is empty")
	case !isURL && strings.HasPrefix(strings.ToLower(url), "s3:"):
		err = errs.Invalidf("an S3 URL starts with s3://")
	case !isURL:
		r.objects = folder(url)
	case strings.EqualFold(scheme, "file"):
		r.objects, err = folderAt(url)
	case strings.EqualFold(scheme, "s3"):
		r.objects, err = openBucket(rest, *cmp.Or(options, &Options{}))
	default:
		err = errs.Invalidf("a remote is s3://BUCKET/PREFIX or a folder, not %.16s://; for another S3-compatible service, set the endpoint", scheme)
	}
	if err != nil {
		return nil, err
	}
	return r, nil
}

// String returns the URL.
func (r *Remote) String() string { return r.url }

// A Transfer reports a push or a pull.
type Transfer struct {
	// Changed is false if the destination already had all that was asked for.
	Changed bool `json:"changed"`
	// Ahead says that a pull left the store alone, because it continues the remote's state.
	Ahead bool `json:"ahead,omitempty"`
	// Blocks is how many blocks were copied.
	Blocks int `json:"blocks"`
	// Bytes is the size of all that a push wrote or a pull read, indexes included.
	Bytes int `json:"bytes"`
	// InPlace names the copied datasets whose data lies in source files, which are not copied.
	InPlace []string `json:"in_place,omitempty"`
	// LeftSamples counts, by reservoir, the samples of training that followed the latest checkpoint. A pull of that checkpoint
	// leaves them on the remote, as Resume would set them aside. After a whole pull, Resume names the checkpoint that keeps them.
	LeftSamples map[string]int `json:"left_samples,omitempty"`
	// KeepUnknown says that the run keeps all checkpoints, since release 0.1.0 left more than 5 and stored no
	// number. That lasts until store.Options.Keep gives one, and that store is pushed.
	KeepUnknown bool `json:"keep_unknown,omitempty"`
}

// A session is one push, pull or prune. It counts the bytes that pass.
type session struct {
	*Remote
	progress func(done, total int64)

	mu            sync.Mutex
	sent, fetched int
	done, total   int64
}

func (s *session) create(ctx context.Context, name string, data []byte) error {
	s.count(&s.sent, len(data))
	return s.objects.create(ctx, name, data)
}

func (s *session) read(ctx context.Context, name string, offset int, dst []byte) error {
	s.count(&s.fetched, len(dst))
	return s.objects.read(ctx, name, offset, dst)
}

func (s *session) count(counter *int, n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	*counter += n
}

// expect says how many bytes of blocks remain to be copied.
func (s *session) expect(n int) {
	s.total = s.done + int64(n)
	s.advance(0)
}

func (s *session) advance(n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.done += int64(n)
	if s.progress != nil {
		s.progress(s.done, s.total)
	}
}

const maxAttempts = 20

// errLost means that another writer published first.
var errLost = errors.New("the remote keeps changing")

func (s *session) onNewest(ctx context.Context, attempt func(*snapshot) error) error {
	return s.retry(ctx, nil, attempt)
}

// retry runs an attempt on a snapshot, or on the newest if that is nil. It runs it again on the
// newest if it fails because the remote moved on: it lost a race, or what it read was pruned.
func (s *session) retry(ctx context.Context, snap *snapshot, attempt func(*snapshot) error) error {
	for n := 1; ; n++ {
		var err error
		if snap == nil || n > 1 {
			snap, err = s.newest(ctx)
		}
		if err == nil {
			err = attempt(snap)
		}
		if !errors.Is(err, errLost) && !errors.Is(err, errGone) || n == maxAttempts {
			if err != nil && ctx.Err() != nil {
				return ctx.Err() // however a client worded it
			}
			return err
		}
		if errors.Is(err, errGone) {
			if _, now, listErr := s.listStates(ctx); listErr != nil || now == snap.Generation {
				return cmp.Or(listErr, err)
			}
		}
	}
}

func (r *Remote) about(doing string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %s: %w", doing, r.url, err)
}
