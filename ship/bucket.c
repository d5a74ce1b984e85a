#include "ship/bucket.h"

#include "lib/base/text.h"

/* Each of AWS's partitions has a domain of its own. The first row whose prefix fits applies. */
static const struct partition {
    const char *region_prefix;
    const char *domain;
} partitions[] = {
    {"cn-", "amazonaws.com.cn"},   {"eusc-", "amazonaws.eu"},      {"us-iso-", "c2s.ic.gov"},
    {"us-isob-", "sc2s.sgov.gov"}, {"us-isof-", "csp.hci.ic.gov"}, {"eu-isoe-", "cloud.adc-e.uk"},
    {"", "amazonaws.com"},
};

const char *ship_aws_domain(const char *region) {
    const struct partition *partition = partitions;

    while (!nt_span_starts_with(nt_span_of(region), partition->region_prefix))
        partition++;
    return partition->domain;
}
