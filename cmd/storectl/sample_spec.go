package main

import (
	"encoding/json"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/samplestore/samplestore/sampler"
	"github.com/samplestore/samplestore/store/ingest"
)

// specFlags are the flags that make a sampler.Spec.
type specFlags struct {
	set *pflag.FlagSet
	sampler.Spec

	order, json         string
	p, k, count         int
	window              sampler.Window
	weights, column     string
	classWeights        []string
	balanced, distinct  bool
	sortClasses, repeat bool
}

// An orderChoice is a value of --order.
type orderChoice struct {
	name  string
	flags []string // that it takes, of those that only some orders do
}

// orderChoices is searched from the top for the order that other flags imply.
var orderChoices = []orderChoice{
	{"shuffle", []string{"count", "once"}},
	{"sequential", []string{"count"}},
	{"random", []string{"count"}},
	{"window", []string{"window", "window-samples"}},
	{"pk", []string{"p", "k"}},
	{"per-class", []string{"k", "count", "sorted"}},
	{"weighted", []string{"weights", "column", "class-weight", "balanced", "distinct", "count"}},
}

func orderNames() (names []string) {
	for _, choice := range orderChoices {
		names = append(names, choice.name)
	}
	return names
}

func (f *specFlags) register(set *pflag.FlagSet) {
	f.set = set
	set.IntVar(&f.Batch, "batch", 0, "`N` sequences in a batch, on all ranks together")
	set.Uint64Var(&f.Seed, "seed", 0, "the order's seed, `N`")
	set.TextVar(&f.Last, "last", sampler.Short, "the `WAY` to end an epoch's last batch: short, drop or pad")
	set.IntVar(&f.MaxSamples, "max-samples", 0, "fill each batch with whole sequences up to `N` samples (tokens)")
	set.BoolVar(&f.GroupByLength, "group-by-length", false, "with --max-samples, batch sequences of like length")
	set.StringVar(&f.order, "order", "", "the `ORDER`: "+strings.Join(orderNames(), ", ")+" (default shuffle, or what other flags imply)")
	set.IntVar(&f.count, "count", 0, "`N` rows in an epoch")
	set.BoolVar(&f.repeat, "once", false, "shuffle: repeat the first epoch's order")
	set.IntVar(&f.window.Chunks, "window", 0, "window: `N` chunks are shuffled together (default 32)")
	set.IntVar(&f.window.Samples, "window-samples", 0, "window: the same in samples, `N`")
	set.IntVar(&f.p, "p", 0, "pk: `N` classes in a batch")
	set.IntVar(&f.k, "k", 0, "pk, per-class: `N` rows of each class")
	set.BoolVar(&f.sortClasses, "sorted", false, "per-class: take the classes by ascending label")
	set.StringVar(&f.weights, "weights", "", "weighted: a `FILE` with a weight for each row (text, CSV, JSON Lines, NumPy, Parquet)")
	set.StringVar(&f.column, "column", "", "weighted: the `FIELD` of that file that has them")
	set.StringArrayVar(&f.classWeights, "class-weight", nil, "weighted: a class's share, as `LABEL=WEIGHT`; repeat it")
	set.BoolVar(&f.balanced, "balanced", false, "weighted: all other classes have weight 1 (the default with no weights)")
	set.BoolVar(&f.distinct, "distinct", false, "weighted: draw without replacement")
	set.StringVar(&f.json, "spec", "", "in place of the flags above, a sampler spec as `JSON`, or a file that has one")
}

// orderFlags returns the flags on the command line that only some orders take.
func (f *specFlags) orderFlags() []string {
	return slices.DeleteFunc(given(f.set), func(name string) bool {
		return !slices.ContainsFunc(orderChoices, func(c orderChoice) bool { return slices.Contains(c.flags, name) })
	})
}

// foreign returns the flags that the order does not take.
func (c orderChoice) foreign(flags []string) []string {
	return slices.DeleteFunc(slices.Clone(flags), func(name string) bool { return slices.Contains(c.flags, name) })
}

func (f *specFlags) chooseOrder() (string, error) {
	flags := f.orderFlags()
	for _, choice := range orderChoices {
		if foreign := choice.foreign(flags); strings.EqualFold(choice.name, f.order) || f.order == "" && len(foreign) == 0 {
			return choice.name, refuse(foreign, "the order "+choice.name)
		}
	}
	if f.order == "" {
		return "", usagef("no order takes all of --%s", strings.Join(flags, ", --"))
	}
	return "", usagef("no order is called %q; use one of %s", f.order, strings.Join(orderNames(), ", "))
}

func (f *specFlags) build(a *app) (sampler.Spec, error) {
	if f.set.Changed("spec") {
		return f.decode()
	}
	spec := f.Spec
	order, err := f.chooseOrder()
	switch order {
	case "shuffle":
		spec.Order = sampler.Shuffle{Count: f.count, Once: f.repeat}
	case "sequential":
		spec.Order = sampler.Sequential{Count: f.count}
	case "random":
		spec.Order = sampler.Random{Count: f.count}
	case "window":
		spec.Order = f.window
	case "pk":
		spec.Order = sampler.PK{P: f.p, K: f.k}
	case "per-class":
		spec.Order = sampler.PerClass{K: f.k, Sorted: f.sortClasses, Count: f.count}
	case "weighted":
		if err == nil {
			spec.Order, err = f.weighted(a)
		}
	}
	if err == nil && order != "pk" && !f.set.Changed("batch") && !f.set.Changed("max-samples") {
		err = usagef("give the size of a batch, with --batch or --max-samples")
	}
	return spec, err
}

func (f *specFlags) decode() (spec sampler.Spec, err error) {
	replaced := slices.DeleteFunc(given(f.set), func(name string) bool {
		return !slices.Contains([]string{"batch", "seed", "last", "max-samples", "group-by-length", "order"}, name)
	})
	if err := refuse(append(replaced, f.orderFlags()...), "--spec, which has all the settings"); err != nil {
		return spec, err
	}
	text := []byte(f.json)
	if !strings.HasPrefix(strings.TrimSpace(f.json), "{") {
		text, err = os.ReadFile(f.json)
		if err == nil {
			text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text)
		}
	}
	if err == nil {
		err = json.Unmarshal(text, &spec)
	}
	if err != nil {
		return spec, usagef("--spec: %v", err)
	}
	return spec, nil
}

func (f *specFlags) weighted(a *app) (o sampler.Weighted, err error) {
	o = sampler.Weighted{Distinct: f.distinct, Count: f.count, Balanced: f.balanced || f.weights == "" && f.classWeights == nil}
	for _, arg := range f.classWeights {
		label, weight, err := parseWeight("--class-weight", "LABEL", arg)
		if err != nil {
			return o, err
		}
		if _, twice := o.Classes[label]; twice {
			return o, usagef("--class-weight names %q twice", label)
		}
		if o.Classes == nil {
			o.Classes = map[string]float64{}
		}
		o.Classes[label] = weight
	}
	if f.weights == "" {
		if f.column != "" {
			return o, usagef("--column needs a file, from --weights")
		}
		return o, nil
	}
	o.Rows, err = a.readNumbers(f.weights, f.column)
	return o, err
}

// readNumbers returns the numbers in a file, of which there must be some.
func (a *app) readNumbers(path, column string) ([]float64, error) {
	numbers, notes, err := ingest.ReadNumbers(a.ctx, path, column, a.stdin)
	for _, note := range notes {
		a.notef("%s", note)
	}
	if err == nil && len(numbers) == 0 {
		err = usagef("%s has no numbers", path)
	}
	return numbers, err
}

// parseWeight reads NAME=WEIGHT, where the name may itself have an equals sign.
func parseWeight(flag, what, arg string) (name string, weight float64, err error) {
	i := strings.LastIndexByte(arg, '=')
	weight, err = strconv.ParseFloat(strings.TrimSpace(arg[i+1:]), 64)
	if i < 1 || err != nil {
		return "", 0, usagef("%s %q is not %s=WEIGHT, with a number such as 0.25", flag, arg, what)
	}
	return arg[:i], weight, nil
}
