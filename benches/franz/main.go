// Command franz reads a topic with franz-go, as one of the other tools in the side-by-side benchmark.
//
//	franz SERVERS TOPIC RECORDS FETCH_BYTES [CA.pem]
//
// It prints the records read, their bytes, and the seconds from the first poll to the last record.
package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	options := []kgo.Opt{
		kgo.SeedBrokers(strings.Split(os.Args[1], ",")...),
		kgo.ConsumeTopics(os.Args[2]),
		kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
		kgo.FetchMaxPartitionBytes(int32(must(strconv.Atoi(os.Args[4])))),
	}
	if len(os.Args) > 5 {
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(must(os.ReadFile(os.Args[5])))
		options = append(options, kgo.DialTLSConfig(&tls.Config{RootCAs: roots}))
	}
	client := must(kgo.NewClient(options...))
	wanted, records, bytes, start := must(strconv.Atoi(os.Args[3])), 0, 0, time.Now()
	for records < wanted {
		fetches := client.PollFetches(context.Background())
		must(0, fetches.Err())
		fetches.EachRecord(func(record *kgo.Record) {
			records++
			bytes += len(record.Key) + len(record.Value)
		})
	}
	fmt.Println(records, bytes, time.Since(start).Seconds())
}
