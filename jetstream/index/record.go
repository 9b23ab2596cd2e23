package index

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"hash/fnv"
	"slices"
)

const (
	formatVersion = 1
	// A segment is stored as one record for each shard, and a subject's ids are all in one of them.
	shardBits = 4
	shards    = 1 << shardBits
)

var (
	errDamaged = errors.New("a record of the index is damaged")
	errNewer   = errors.New("a newer release writes the index")
)

func hashOf(subject string) uint32 {
	h := fnv.New32a()
	h.Write([]byte(subject))
	return h.Sum32()
}

func shardOf(hash uint32) uint64 { return uint64(hash >> (32 - shardBits)) }

// record lists the ids above After, up to Through, of the messages whose subjects are in one shard.
type record struct {
	Version int    `json:"v"`
	Epoch   string `json:"epoch"`
	// Number is the segment's number times shards, plus the shard.
	Number  uint64 `json:"n"`
	After   stamp  `json:"after"`
	Through stamp  `json:"through"`
	// body has, for each hash: the hash, its number of ids, and each id's distance from the one before.
	body []byte
}

// records returns the records of a segment.
func (s *segment) records(epoch string, segmentNumber uint64) (records [shards]record) {
	for shard := range records {
		records[shard] = record{Version: formatVersion, Epoch: epoch, Number: segmentNumber*shards + uint64(shard), After: s.after, Through: s.through}
	}
	keys := make([]uint64, len(s.hashes)) // a hash, and then its id's distance from s.after
	for i, hash := range s.hashes {
		keys[i] = uint64(hash)<<32 | uint64(i+1)
	}
	slices.Sort(keys)
	for len(keys) > 0 {
		hash, count := uint32(keys[0]>>32), 1
		for count < len(keys) && uint32(keys[count]>>32) == hash {
			count++
		}
		r := &records[shardOf(hash)]
		r.body = binary.AppendUvarint(binary.BigEndian.AppendUint32(r.body, hash), uint64(count))
		previous := uint64(hash) << 32
		for _, key := range keys[:count] {
			r.body, previous = binary.AppendUvarint(r.body, key-previous), key
		}
		keys = keys[count:]
	}
	return records
}

func (r record) encode() []byte {
	header, _ := json.Marshal(r) // It holds only numbers and strings.
	return slices.Concat(header, []byte("\n"), r.body)
}

func decode(data []byte) (r record, _ error) {
	header, body, _ := bytes.Cut(data, []byte("\n"))
	err := json.Unmarshal(header, &r)
	switch {
	case r.Version > formatVersion:
		return r, errNewer
	case err != nil || r.Version != formatVersion:
		return r, errDamaged
	}
	r.body = body
	return r, nil
}

// idsOf returns the ids of the messages whose subject has a hash, in order.
func (r record) idsOf(hash uint32) (ids []uint64, _ error) {
	for body := r.body; len(body) > 0 && ids == nil; {
		if len(body) < 4 {
			return nil, errDamaged
		}
		wanted := binary.BigEndian.Uint32(body) == hash
		count, size := binary.Uvarint(body[4:])
		if size <= 0 {
			return nil, errDamaged
		}
		body = body[4+size:]
		for id := r.After.ID; count > 0; count-- {
			distance, size := binary.Uvarint(body)
			if size <= 0 || id+distance <= id || id+distance > r.Through.ID {
				return nil, errDamaged
			}
			if id, body = id+distance, body[size:]; wanted {
				ids = append(ids, id)
			}
		}
	}
	return ids, nil
}
