package main

import (
	"io"
	"sync/atomic"
	"time"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
)

// progressDelay keeps quick work from flashing a bar.
var progressDelay = 300 * time.Millisecond

// A progress is a bar on standard error, if that is a terminal and the work lasts.
type progress struct {
	done, total atomic.Int64
	stop        func()
}

// startProgress shows work whose amounts spell formats, such as byteSize or number,
// or if that is nil only the time that has passed. Call stop before printing.
func (a *app) startProgress(title string, spell func(int) string) *progress {
	p := &progress{stop: func() {}}
	if terminalWidth(a.stderr) == 0 {
		return p
	}
	stopping, stopped := make(chan struct{}), make(chan struct{})
	var once atomic.Bool
	p.stop = func() {
		if !once.Swap(true) {
			close(stopping)
		}
		<-stopped
	}
	go func() {
		defer close(stopped)
		select {
		case <-stopping:
		case <-time.After(progressDelay):
			if keys, ok := a.stdin.(*keyboard); !ok || !keys.inUse.Load() {
				p.draw(mpb.New(mpb.WithOutput(a.stderr), mpb.WithAutoRefresh(), mpb.WithWidth(40)), escape(title, ""), spell, stopping)
			}
		}
	}()
	return p
}

// set is cheap, and safe for concurrent use. A total of 0 or less is unknown.
func (p *progress) set(done, total int64) {
	p.done.Store(done)
	p.total.Store(total)
}

func (p *progress) draw(screen *mpb.Progress, title string, spell func(int) string, stopping <-chan struct{}) {
	began, first := time.Now(), p.done.Load()
	amounts := func(decor.Statistics) string {
		done, total := p.done.Load(), p.total.Load()
		if spell == nil {
			return time.Since(began).Round(time.Second).String()
		} else if total <= 0 {
			return spell(int(done))
		}
		text := spell(int(done)) + " of " + spell(int(total))
		if elapsed := time.Since(began); elapsed > time.Second && first < done && done < total {
			left := time.Duration(float64(elapsed) * float64(total-done) / float64(done-first))
			text += ", " + left.Round(time.Second).String() + " left"
		}
		return text
	}
	var style mpb.BarFillerBuilder = mpb.BarStyle()
	if p.total.Load() <= 0 {
		style = mpb.NopStyle()
	}
	bar := screen.New(0, style, mpb.PrependDecorators(decor.Name(title)), mpb.AppendDecorators(decor.Any(amounts)))
	defer screen.Wait()
	defer bar.Abort(true)
	for tick := time.Tick(100 * time.Millisecond); ; {
		bar.SetTotal(p.total.Load(), false)
		bar.SetCurrent(p.done.Load())
		select {
		case <-tick:
		case <-stopping:
			return
		}
	}
}

// startOutputProgress is startProgress for work that prints as it goes. It shows no bar
// unless that goes to a file: a bar would garble the output on a terminal, and that of a pager too.
func (a *app) startOutputProgress(title string, spell func(int) string) *progress {
	if !a.out.toFile {
		return &progress{stop: func() {}}
	}
	return a.startProgress(title, spell)
}

// meter returns a reader of r that counts its bytes as done.
func (p *progress) meter(r io.Reader, total int64) io.Reader {
	p.set(0, total)
	return io.TeeReader(r, byteCounter{&p.done})
}

type byteCounter struct{ total *atomic.Int64 }

func (c byteCounter) Write(p []byte) (int, error) {
	c.total.Add(int64(len(p)))
	return len(p), nil
}

// A keyboard is standard input on a terminal. It says when it is waited for, and no bar then erases what is typed.
type keyboard struct {
	io.Reader
	app   *app
	inUse atomic.Bool
}

func (k *keyboard) Read(p []byte) (int, error) {
	if !k.inUse.Swap(true) {
		k.app.notef("Reading standard input; end it with Ctrl-D.")
	}
	return k.Reader.Read(p)
}
