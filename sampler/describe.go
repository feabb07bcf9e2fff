package sampler

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"
)

// A setting is one field of a spec or an order, under its JSON name.
type setting struct {
	name, value string
	isDefault   bool
}

// settingsOf lists the fields of a struct that its JSON tags name.
func settingsOf(v any) []setting {
	var settings []setting
	for field, value := range reflect.ValueOf(v).Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name != "" && name != "-" {
			settings = append(settings, setting{name, describeValue(value.Interface()), isDefault(value)})
		}
	}
	return settings
}

func joinSettings(settings []setting) string {
	var words []string
	for _, s := range settings {
		if !s.isDefault {
			words = append(words, s.name+"="+s.value)
		}
	}
	return strings.Join(words, " ")
}

func isDefault(v reflect.Value) bool {
	return v.IsZero() || (v.Kind() == reflect.Slice || v.Kind() == reflect.Map) && v.Len() == 0
}

// describeOrder returns a text that differs for any two different orders. Stores keep the text and
// compare it on resuming, so that of an existing order must never change.
func describeOrder(o Order) string {
	var links []string
	for _, link := range linksOf(o) {
		text := "no order"
		if link != nil {
			text = link.kind()
			if settings := joinSettings(settingsOf(link)); settings != "" {
				text += "(" + settings + ")"
			}
		}
		links = append(links, text)
	}
	return strings.Join(links, " | ")
}

// maxShown is the longest table that is printed in full.
const maxShown = 8

func describeValue(v any) string {
	switch table := v.(type) {
	case []int:
		if len(table) > maxShown {
			return describeNumbers(table, func(row int) uint64 { return uint64(row) })
		}
	case []float64:
		if len(table) > maxShown {
			return describeNumbers(table, math.Float64bits)
		}
	case map[string]float64:
		var pairs []string
		for _, label := range slices.Sorted(maps.Keys(table)) {
			pairs = append(pairs, fmt.Sprintf("%q:%v", label, table[label]))
		}
		text := "[" + strings.Join(pairs, " ") + "]"
		if len(table) > maxShown {
			return describeTable(len(table), xxh3.HashString(text))
		}
		return text
	}
	return fmt.Sprint(v)
}

func describeNumbers[T any](table []T, toBits func(T) uint64) string {
	hash := xxh3.New()
	var buf []byte
	for part := range slices.Chunk(table, 1024) {
		buf = buf[:0]
		for _, v := range part {
			buf = binary.LittleEndian.AppendUint64(buf, toBits(v))
		}
		_, _ = hash.Write(buf) // a hash never fails
	}
	return describeTable(len(table), hash.Sum64())
}

func describeTable(size int, hash uint64) string {
	return fmt.Sprintf("[%d values #%016x]", size, hash)
}
