package ingest

import (
	"bytes"

	"github.com/samplestore/samplestore/store"
	"github.com/samplestore/samplestore/store/ingest/internal/jsontext"
)

// A ctfParser reads the CNTK Text Format. A record is the lines of a sequence that
// are not blank, each ended by LF.
type ctfParser struct {
	hasIDs, crEnds bool
	main, label    string
	// inPlace also leaves the numbers to be checked when they are parsed.
	inPlace bool
}

func (r *reader) readCTF(t *text) error {
	p := ctfParser{main: r.opts.Samples, label: r.opts.Label, inPlace: r.opts.InPlace, crEnds: t.crEnds}
	for len(t.pending) > 0 { // pass over what comes before the first sample
		t.skip(jsontext.SkipSpace(t.pending, 0))
		start, end, next := lineAt(t.pending, 0)
		line := t.pending[start:end]
		id := ctfID(line)
		if samples, err := appendCTFSamples(nil, line[len(id):]); err != nil || len(samples) > 0 || len(id) > 0 {
			p.hasIDs = len(id) > 0 && !r.opts.SkipIDs
			break
		}
		if next == len(t.pending) && !t.atEOF {
			if len(t.pending) > maxTextRecordSize {
				return afterLines(tooLarge(maxTextRecordSize), t.lines+1)
			}
			if err := t.fill(); err != nil {
				return err
			}
			continue
		}
		t.skip(next)
	}
	streams := ctfStreams(t.pending[:min(len(t.pending), peekSize)])
	if err := r.begin(store.Schema{Format: layoutCTF}); err != nil {
		return err
	}
	before := r.count
	dropped, err := r.parseBlocks(t, p)
	switch {
	case err != nil || dropped == 0:
	case p.main == "":
		r.notef("left out %s with no sample", count(dropped, "sequence"))
	case r.count == before:
		return missingField(p.main, streams)
	default:
		r.notef("left out %s with no sample of stream %s", count(dropped, "sequence"), quote(p.main))
	}
	return err
}

func (p ctfParser) cut(_ *block, text []byte, atEOF bool) int {
	at := cutLines(text, atEOF)
	if !p.hasIDs || at == 0 {
		return at
	}
	var key []byte
	for at < len(text) {
		start, end, next := lineAt(text, at)
		if text[next-1] != '\n' && !atEOF {
			break
		}
		if id := ctfKey(ctfID(text[start:end])); len(id) > 0 {
			if key != nil && !bytes.Equal(id, key) {
				return at
			}
			key = id
		}
		at = next
	}
	if atEOF {
		return len(text)
	}
	return 0
}

// A ctfSequence gathers the lines of one sequence.
type ctfSequence struct {
	store.Sequence
	line       int // its first, or 0 if none is open
	start, end int // in the block
	// tidy says that the text from start to end is the record as it is.
	tidy, hasSample bool
}

func (p ctfParser) parse(b *block) error {
	var seq ctfSequence
	samples := make([]ctfSample, 0, 8)
	for at, line := range b.eachLine {
		id := ctfID(line)
		if key := view(ctfKey(id)); !p.hasIDs || seq.line == 0 || key != "" && key != seq.Key {
			if err := p.finish(b, &seq); err != nil {
				return err
			}
			seq = (ctfSequence{line: b.lines, start: at.start, end: at.start, tidy: !p.crEnds})
			if p.hasIDs {
				seq.Key = key
			}
		}
		seq.tidy, seq.end = seq.tidy && at.start == seq.end && at.next == at.end+1 && b.text[at.end] == '\n', at.next
		var err error
		samples, err = appendCTFSamples(samples[:0], line[len(id):])
		if err == nil {
			err = p.count(&seq, samples)
		}
		if err != nil {
			return afterLines(err, b.lines)
		}
	}
	return p.finish(b, &seq)
}

// count takes in the samples of one line.
func (p ctfParser) count(seq *ctfSequence, samples []ctfSample) error {
	if len(samples) == 0 {
		return nil
	}
	seq.hasSample = true
	if p.main == "" || findCTFSample(samples, p.main) >= 0 {
		seq.Samples++
	}
	if p.label != "" && seq.Label == "" {
		if i := findCTFSample(samples, p.label); i >= 0 {
			seq.Label = view(ctfLabel(samples[i].values))
		}
	}
	if p.inPlace {
		return nil
	}
	for _, sample := range samples {
		if err := checkCTFValues(sample.values); err != nil {
			return inField(err, string(sample.name))
		}
	}
	return nil
}

// ctfLabel returns a sample as a label: the index of a sparse one-hot, or else its text.
func ctfLabel(values []byte) []byte {
	values = bytes.TrimSpace(values)
	if colon := jsontext.SkipDigits(values, 0); colon > 0 && string(trimZeroFraction(values[colon:])) == ":1" {
		return values[:colon]
	}
	return values
}

// finish makes a record of seq, if one is open.
func (p ctfParser) finish(b *block, seq *ctfSequence) error {
	if seq.Samples == 0 {
		if seq.hasSample || seq.Key != "" {
			b.dropped++
		}
		if seq.hasSample && !p.hasIDs {
			b.leftOut++
		}
		return nil
	}
	text := b.text[seq.start:seq.end]
	if p.label != "" && seq.Label == "" {
		return afterLines(missingField(p.label, ctfStreams(text)), seq.line)
	}
	rec := b.newRecord(seq.line)
	rec.Sequence, rec.leftOut = seq.Sequence, b.leftOut
	if seq.tidy {
		rec.Data = text
		if p.inPlace {
			rec.extents = b.locate(seq.start, text)
		}
		return nil
	}
	out, firstExtent := b.arena, len(b.extents)
	for next := seq.start; next < seq.end; {
		var start, end int
		start, end, next = lineAt(b.text, next)
		if isBlank(b.text[start:end]) {
			continue
		}
		if p.inPlace {
			b.locate(start, b.text[start:end])[0].At = len(out) - len(b.arena)
		}
		out = append(append(out, b.text[start:end]...), '\n')
	}
	rec.Data, rec.extents = b.arena.keep(out), b.extents[firstExtent:]
	return nil
}
