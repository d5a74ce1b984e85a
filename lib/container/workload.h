/*
 * Infers the Deployment, StatefulSet, DaemonSet, Job or CronJob behind a pod from the pod's name.
 * Only the API server knows a pod's owner, but each controller names its pods by a rule.
 */
#pragma once

#include "lib/base/cursor.h"

/* Returns a prefix of `pod`, which is empty if no controller would have given that name. */
nt_span nt_workload_of_pod(nt_span pod);
