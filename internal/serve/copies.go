package serve

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/store"
	"github.com/samplestore/samplestore/store/remote"
)

// progressInterval is how often a long call reports, and finds out if its client has gone.
const progressInterval = 100 * time.Millisecond

// watched returns a function that tells the client of a call's progress, and a context that ends if it has gone.
// The call must stop the watch before it returns.
func (c *conn) watched() (_ context.Context, progress func(done, total int64), stop func()) {
	ctx, cancel := context.WithCancel(c.ctx)
	var talking sync.Mutex
	// The client answers once it has dealt with all that came before.
	checkClient := func() {
		if _, err := c.Pull("nothing"); err != nil {
			cancel()
		}
	}

	// A call that waits for a stalled or busy service makes no progress, and must still stop.
	var watching sync.WaitGroup
	watching.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(progressInterval):
			}
			talking.Lock()
			checkClient()
			talking.Unlock()
		}
	})
	stop = func() {
		cancel()
		watching.Wait()
	}

	var reported time.Time
	progress = func(done, total int64) {
		if time.Since(reported) < progressInterval && done != total {
			return
		}
		reported = time.Now()
		talking.Lock()
		defer talking.Unlock()
		if c.SendPart([2]int64{done, total}, func([]byte) ([]byte, error) { return nil, nil }) != nil {
			cancel()
			return
		}
		checkClient()
	}
	return ctx, progress, stop
}

type remoteArgs struct {
	URL      string `json:"url"`
	Endpoint string `json:"endpoint"`
	Profile  string `json:"profile"`
	// Environment has the client's AWS variables, which may have changed since it started the server.
	Environment map[string]string `json:"environment"`
}

var environment sync.Mutex

func (args remoteArgs) open() (*remote.Remote, error) {
	environment.Lock()
	defer environment.Unlock()
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if _, kept := args.Environment[name]; !kept && strings.HasPrefix(name, "AWS_") {
			_ = os.Unsetenv(name)
		}
	}
	for name, value := range args.Environment {
		if err := os.Setenv(name, value); err != nil {
			return nil, err
		}
	}
	return remote.Open(args.URL, &remote.Options{EndpointURL: args.Endpoint, Profile: args.Profile})
}

type pushArgs struct {
	remoteArgs
	Force  bool `json:"force"`
	Resend bool `json:"resend"`
	Prune  bool `json:"prune"`
}

func push(c *conn, s *servedStore, args pushArgs) (any, error) {
	r, err := args.open()
	if err != nil {
		return nil, err
	}
	ctx, progress, stop := c.watched()
	defer stop()
	sent, err := r.Push(ctx, s.Store, &remote.PushOptions{Force: args.Force, Resend: args.Resend, Progress: progress})
	if err == nil && args.Prune {
		_, err = r.Prune(ctx)
	}
	return sent, err
}

type pathArgs struct {
	Path string `json:"path"`
}

type pullArgs struct {
	remoteArgs
	pathArgs
	Only       []string `json:"only"`
	Datasets   bool     `json:"datasets"`
	Checkpoint string   `json:"checkpoint"`
	Force      bool     `json:"force"`
}

func pull(c *conn, args pullArgs) (any, error) {
	r, err := args.open()
	if err != nil {
		return nil, err
	}
	ctx, progress, stop := c.watched()
	defer stop()
	return r.Pull(ctx, args.Path, &remote.PullOptions{
		Only: args.Only, Datasets: args.Datasets, Checkpoint: args.Checkpoint, Force: args.Force, Progress: progress,
	})
}

func backup(c *conn, s *servedStore, args pathArgs) (any, error) {
	ctx, progress, stop := c.watched()
	defer stop()
	return nil, s.Backup(ctx, args.Path, &store.MaintenanceOptions{Progress: progress})
}

// verify has a line in its error for each damage.
func verify(c *conn, args pathArgs) (any, error) {
	ctx, progress, stop := c.watched()
	defer stop()
	report, err := store.Verify(ctx, args.Path, &store.MaintenanceOptions{Progress: progress})
	if err == nil || report == nil {
		return nil, err
	}
	var message strings.Builder
	fmt.Fprintf(&message, `%s fails its checks; "storectl salvage" copies what is intact`, args.Path)
	for _, damage := range report.Damage {
		fmt.Fprintf(&message, "\n%v", damage)
	}
	return nil, errs.Errorf(err, "%s", message.String())
}
