package state

import (
	"hash/crc32"
	"slices"
)

// key is a digest of an entity's type and key, so that names of any length cost the same.
// The zero key names no entity.
type key [16]byte

// entity is the latest event that wrote an entity.
type entity struct {
	id uint64
	// event is packed. It is empty while it is evicted.
	event string
	// size is the event's length, which is kept while it is evicted.
	size uint32
	// checksum is set while the event is evicted. After a restart of the stream, the journal
	// may hold two events with this id, and the checksum identifies the right one.
	checksum uint32
}

func (e entity) evicted() entity {
	if e.event != "" {
		e.event, e.checksum = "", crc32.ChecksumIEEE([]byte(e.event))
	}
	return e
}

// fewEntities is the most that a subject keeps in a slice. The smallest map has room for
// eight, which would triple the memory of a subject that has one.
const fewEntities = 8

// entities holds the entities of one subject. The zero value is empty. As with a Go map, they may
// be set and deleted while they are ranged over.
type entities struct {
	// Only one of few and many is in use.
	few  []keyedEntity
	many map[key]entity
}

type keyedEntity struct {
	key key
	entity
}

func (es *entities) len() int { return len(es.few) + len(es.many) }

func (es *entities) find(k key) int {
	return slices.IndexFunc(es.few, func(e keyedEntity) bool { return e.key == k })
}

func (es *entities) get(k key) (e entity, found bool) {
	if i := es.find(k); i >= 0 {
		return es.few[i].entity, true
	}
	e, found = es.many[k]
	return e, found
}

func (es *entities) set(k key, e entity) {
	switch i := es.find(k); {
	case i >= 0:
		es.few[i].entity = e
	case es.many != nil:
		es.many[k] = e
	case len(es.few) < fewEntities:
		es.few = append(es.few, keyedEntity{k, e})
	default:
		es.many = map[key]entity{k: e}
		for _, e := range es.few {
			es.many[e.key] = e.entity
		}
		es.few = nil
	}
}

func (es *entities) delete(k key) {
	if i := es.find(k); i >= 0 {
		es.few = slices.Delete(es.few, i, i+1)
	}
	if delete(es.many, k); es.len() == 0 {
		*es = entities{} // A Go map never shrinks.
	}
}

func (es *entities) all(yield func(key, entity) bool) {
	if es.many != nil {
		for k, e := range es.many {
			if !yield(k, e) {
				return
			}
		}
		return
	}
	var keys [fewEntities]key
	for i := range es.few {
		keys[i] = es.few[i].key
	}
	for _, k := range keys[:len(es.few)] {
		if e, found := es.get(k); found && !yield(k, e) {
			return
		}
	}
}
