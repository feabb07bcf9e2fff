package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	"github.com/samplestore/samplestore/codec"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/random"
	"github.com/samplestore/samplestore/store"
	"github.com/samplestore/samplestore/store/ingest"
)

// A rawReservoir is one of any codec, with its samples as they are stored.
type rawReservoir = store.Reservoir[[]byte]

func (o object) openReservoir() (*rawReservoir, error) {
	if o.at != nil {
		return store.OpenReservoirAt(o.at, o.name, codec.Raw{})
	}
	return store.OpenReservoir(o.store, o.name, codec.Raw{}, store.ReservoirOptions{})
}

var numericCodecs = []string{"int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "float32", "float64"}

// A samplePrinter shows the samples of one codec as the records of a dataset are shown.
type samplePrinter struct {
	a          *app
	schema     store.Schema // if the samples are tensors
	fields     []field      // if they are NumPy records
	msgpack    bool
	json, line []byte
}

func (a *app) samplePrinter(codecName string) *samplePrinter {
	p := &samplePrinter{a: a, fields: numpyFields(codecName), msgpack: codecName == (codec.Msgpack[any]{}).Name()}
	if slices.Contains(numericCodecs, codecName) {
		p.schema = store.Schema{Format: "tensor", DType: codecName, Shape: anyLength}
	} else if match := numpyArray.FindStringSubmatch(codecName); match != nil {
		p.schema, _ = numpyTensor(match[1], match[2], match[3])
	}
	return p
}

// print prints a sample on a line. The prefix goes before it, except under --json.
func (p *samplePrinter) print(prefix string, slot int, data []byte) error {
	p.line = append(p.append(append(p.line[:0], prefix...), slot, data), '\n')
	_, err := p.a.out.Write(p.line)
	return err
}

func (p *samplePrinter) append(dst []byte, slot int, data []byte) []byte {
	schema, isJSON := p.schema, false
	if p.fields != nil {
		p.json, isJSON = appendRecordJSON(p.json[:0], p.fields, data)
	} else if p.msgpack {
		var err error
		p.json, err = appendMsgpackJSON(p.json[:0], data)
		isJSON = err == nil
	}
	if isJSON {
		schema.Format, data = "jsonl", p.json
	}
	if p.a.json {
		return ingest.AppendEnvelope(dst, schema, store.Sequence{Key: strconv.Itoa(slot), Data: data})
	}
	return ingest.AppendText(dst, schema, data)
}

var anyLength = []int{-1}

func (a *app) getSlots(o object, keys []string, flags getFlags) error {
	r, err := o.openReservoir()
	if err != nil {
		return err
	}
	slots := make([]int, len(keys))
	for i, key := range keys {
		if slots[i], err = parseIndex("slot", key); err != nil {
			return err
		}
	}
	var batch store.Batch
	if err := r.ReadSlots(&batch, slots); err != nil {
		return err
	}
	if flags.raw {
		_, err := a.out.Write(batch.Bytes())
		return err
	}
	printer := a.samplePrinter(r.Stats().Codec)
	for i := 0; err == nil && i < batch.Len(); i++ {
		err = printer.print("", slots[i], batch.Data(i))
	}
	return err
}

func (a *app) exportReservoir(o object, flags exportFlags) error {
	switch flags.format {
	case "", "lines":
	case "jsonl":
		a.json = true
	case "stream":
		return a.exportStream(o)
	default:
		return usagef("a reservoir is exported as lines, jsonl or stream, not as %q", flags.format)
	}
	r, err := o.openReservoir()
	if err != nil {
		return err
	}
	p := a.startOutputProgress(o.name, number)
	defer p.stop()
	printer, slot, held := a.samplePrinter(r.Stats().Codec), 0, r.Len()
	for sample, err := range r.All() {
		if err == nil {
			err = printer.print("", slot, sample)
		}
		if err != nil {
			return err
		}
		slot++
		if slot%1024 == 0 {
			p.set(int64(slot), int64(held))
		}
	}
	return nil
}

// draws say which random batches of a reservoir to print. As for a dataset, an epoch is as many samples as it holds.
type draws struct {
	batch, steps, epochs, fromStep int
	// seed, if set, replaces the draws that a training program would get next.
	seed *uint64
}

// mostDraws bounds a batch from a reservoir, which is held in memory.
const mostDraws = 1 << 22

func (a *app) sampleReservoir(o object, d draws) error {
	r, err := o.openReservoir()
	if err != nil {
		return err
	}
	s := r.Stats()
	switch {
	case d.batch < 1 || d.batch > mostDraws:
		return usagef("--batch must be from 1 to %s", number(mostDraws))
	case min(d.steps, d.epochs, d.fromStep) < 0:
		return usagef("--steps, --epochs and --from-step cannot be negative")
	case s.Held == 0:
		return errs.NotFoundf("reservoir %q is empty", o.name)
	}
	choices, drawn := random.NewSlots(s.Seed, s.Stream), s.Draws
	if d.seed != nil {
		choices, drawn = random.NewSlots(*d.seed, s.Stream), 0
	}
	perEpoch := (s.Held + d.batch - 1) / d.batch
	if d.steps == 0 {
		d.epochs = cmp.Or(d.epochs, d.fromStep/perEpoch+1)
	}
	printer, slots := a.samplePrinter(s.Codec), make([]int, d.batch)
	var batch store.Batch
	for step := d.fromStep; (d.steps == 0 || step-d.fromStep < d.steps) && (d.epochs == 0 || step/perEpoch < d.epochs); step++ {
		choices.Draw(slots, drawn+step*d.batch, s.Held)
		if err := r.ReadSlots(&batch, slots); err != nil {
			return err
		}
		if err := printer.printBatch(&batch, step, step/perEpoch); err != nil {
			return err
		}
	}
	return nil
}

// printBatch prints a line for each sample, or under --json one for the batch.
func (p *samplePrinter) printBatch(batch *store.Batch, step, epoch int) (err error) {
	if !p.a.json {
		for i := 0; err == nil && i < batch.Len(); i++ {
			err = p.print(fmt.Sprintf("%d\t%d\t", step, batch.Row(i)), batch.Row(i), batch.Data(i))
		}
		return err
	}
	keys, records := make([]string, batch.Len()), make([]json.RawMessage, batch.Len())
	for i := range keys {
		keys[i], records[i] = strconv.Itoa(batch.Row(i)), p.append(nil, batch.Row(i), batch.Data(i))
	}
	return p.a.printJSON(struct {
		Step    int               `json:"step"`
		Epoch   int               `json:"epoch"`
		Keys    []string          `json:"keys"`
		Records []json.RawMessage `json:"records"`
	}{step, epoch, keys, records})
}
