"""Raw tables: one column schema, its inference, and the encoder that feeds the networks.

Every table takes the same path, whether it is a file, a data frame, an array or records::

    source -> RawColumn -> parsed values -> features -> EncodedTable

`frames` and `files` present a source as `raw_columns`. `parsing` infers a `TableSchema` from
them and applies it. `columns` chooses the `features` of each parsed column, and the `encoder`
stores the schema and the features in the model.
"""
