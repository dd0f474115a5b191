// A peer for the benchmark: raymesh's change to a stock worker, as a controller-runtime defaulter.
//
// It is spared the work of looking up the RayCluster, planning ports and reading the shell script.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"strings"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

const startVariable = "KUBERAY_GEN_RAY_START_CMD"

var portFlags = []string{
	"--node-manager-port=6380",
	"--object-manager-port=6381",
	"--runtime-env-agent-port=6382",
	"--dashboard-agent-grpc-port=6383",
	"--min-worker-port=15091",
	"--max-worker-port=19999",
}

type stamp struct {
	Flags          []string `json:"flags"`
	Hostname       string   `json:"hostname"`
	TCPWorkerPorts bool     `json:"tcpWorkerPorts"`
	Transport      string   `json:"transport"`
}

type defaulter struct{}

func (defaulter) Default(_ context.Context, pod *corev1.Pod) error {
	hostname := pod.Labels["ray.io/group"] + "-" + pod.Labels["ray.io/worker-group-replica-index"]
	subdomain := pod.Labels["ray.io/cluster"] + "-mesh"
	address := fmt.Sprintf("--node-ip-address=%s.%s.%s.svc.cluster.local", hostname, subdomain, pod.Namespace)
	flags := append([]string{address}, portFlags...)
	record, err := json.Marshal(stamp{Flags: flags, Hostname: hostname, TCPWorkerPorts: true, Transport: "peer-matcher-only"})
	if err != nil {
		return err
	}

	pod.Spec.Hostname, pod.Spec.Subdomain = hostname, subdomain
	pod.Labels["raymesh.dev/node"] = "true"
	pod.Labels["raymesh.dev/level"] = "l7"
	pod.Labels["raymesh.dev/hostname"] = hostname
	if pod.Annotations == nil {
		pod.Annotations = map[string]string{}
	}
	pod.Annotations["raymesh.dev/stamp"] = string(record)
	pod.Annotations["sidecar.istio.io/nativeSidecar"] = "true"
	addFlags(&pod.Spec.Containers[0], "ray start "+strings.Join(flags, " "))
	unthrottleWait(&pod.Spec)
	return nil
}

func unthrottleWait(spec *corev1.PodSpec) {
	ray := spec.Containers[0].Resources
	for _, container := range spec.InitContainers {
		if container.Name == "wait-gcs-ready" {
			container.Resources.Requests[corev1.ResourceCPU] = ray.Requests[corev1.ResourceCPU]
			container.Resources.Limits[corev1.ResourceCPU] = ray.Limits[corev1.ResourceCPU]
		}
	}
}

func addFlags(ray *corev1.Container, start string) {
	ray.Args[0] = strings.Replace(ray.Args[0], "ray start", start, 1)
	for i := range ray.Env {
		if ray.Env[i].Name == startVariable {
			ray.Env[i].Value = strings.Replace(ray.Env[i].Value, "ray start", start, 1)
		}
	}
	podIP := &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: "status.podIP"}
	ray.Env = append(ray.Env, corev1.EnvVar{Name: "POD_IP", ValueFrom: &corev1.EnvVarSource{FieldRef: podIP}})
}

func main() {
	var options webhook.Options
	flag.IntVar(&options.Port, "port", webhook.DefaultPort, "the port on 127.0.0.1")
	flag.StringVar(&options.CertDir, "cert-dir", "", "the folder of the certificate and its key")
	flag.StringVar(&options.CertName, "cert-name", "", "the certificate's file")
	flag.StringVar(&options.KeyName, "key-name", "", "the key's file")
	flag.Parse()
	options.Host = "127.0.0.1"
	ctrllog.SetLogger(logr.Discard())

	scheme := runtime.NewScheme()
	if err := corev1.AddToScheme(scheme); err != nil {
		log.Fatal(err)
	}
	server := webhook.NewServer(options)
	server.Register("/mutate", admission.WithDefaulter(scheme, defaulter{}))
	log.Fatal(server.Start(context.Background()))
}
