if RUN.has("export_kaldi"):

    rule export_ark:
        """Copy a shard into a Kaldi archive."""
        input:
            RUN.inputs("export_ark"),
        output:
            RUN.outputs("export_ark"),
            receipt=RUN.receipt("export_ark"),
        log:
            RUN.log("export_ark"),
        conda:
            ENVIRONMENT
        resources:
            mem_mb=RUN.memory_mb("export_ark"),
            runtime=RUN.minutes,
        params:
            job=RUN.command,
        shell:
            "{params.job:q} --log {log:q}"

    rule export_kaldi:
        """Write Kaldi data directories that point into the archives."""
        input:
            RUN.inputs("export_kaldi"),
        output:
            RUN.outputs("export_kaldi"),
            receipt=RUN.receipt("export_kaldi"),
        log:
            RUN.log("export_kaldi"),
        localrule: True
        conda:
            ENVIRONMENT
        params:
            job=RUN.command,
        shell:
            "{params.job:q} --log {log:q}"


if RUN.has("export_lilcom"):

    rule export_lca:
        """Compress a shard into a lilcom_chunky archive."""
        input:
            RUN.inputs("export_lca"),
        output:
            RUN.outputs("export_lca"),
            receipt=RUN.receipt("export_lca"),
        log:
            RUN.log("export_lca"),
        conda:
            ENVIRONMENT
        threads: 4
        resources:
            mem_mb=RUN.memory_mb("export_lca"),
            runtime=RUN.minutes,
        params:
            job=RUN.command,
        shell:
            "{params.job:q} --threads {threads} --log {log:q}"

    rule export_lilcom:
        """Write Lhotse manifests that point into the archives."""
        input:
            RUN.inputs("export_lilcom"),
        output:
            RUN.outputs("export_lilcom"),
            receipt=RUN.receipt("export_lilcom"),
        log:
            RUN.log("export_lilcom"),
        localrule: True
        conda:
            ENVIRONMENT
        threads: RUN.local_threads
        params:
            job=RUN.command,
        shell:
            "{params.job:q} --threads {threads} --log {log:q}"
