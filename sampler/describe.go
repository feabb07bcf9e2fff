package sampler

import (
	"fmt"
	"reflect"
	"strings"
)

// A setting is one field of a spec or an order, under its JSON name.
type setting struct {
	name, value string
	isDefault   bool
}

// settingsOf lists the fields of a struct that its JSON tags name.
func settingsOf(v any) []setting {
	var settings []setting
	for field, value := range reflect.Indirect(reflect.ValueOf(v)).Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name != "" && name != "-" {
			settings = append(settings, setting{name, fmt.Sprint(value.Interface()), value.IsZero()})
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

// describeOrder returns a text that differs for any two different orders.
func describeOrder(o Order) string {
	if o == nil {
		return "no order"
	}
	if settings := joinSettings(settingsOf(o)); settings != "" {
		return o.kind() + "(" + settings + ")"
	}
	return o.kind()
}
