nearhop_add_library(datasets
  SOURCES
    build_graph.cpp build_store.cpp ingest/bounded.cpp ingest/id_runs.cpp ingest/id_table.cpp
    ingest/numerals.cpp ingest/pair_runs.cpp ingest/sorted_ids.cpp
    collection.cpp data_kind.cpp dataset.cpp edge_rows.cpp folder.cpp generator.cpp
    interactions.cpp line_reader.cpp npy.cpp npz.cpp npz_arrays.cpp number_rows.cpp
    read_dataset.cpp read_ogb.cpp read_tu.cpp split.cpp statistics.cpp targets.cpp triples.cpp
    link_split.cpp partition_file.cpp plain_rows.cpp zip_archive.cpp
    npz_collection.cpp npz_dataset.cpp npz_split.cpp npz_stream.cpp
    byte_stream.cpp edge_source.cpp input.cpp matrix_market.cpp node_labels.cpp read_graph.cpp
    scipy_matrix.cpp text.cpp tokenizer.cpp whole_graph.cpp join_tables.cpp node_features.cpp
    table/arrow_column.cpp table/arrow_part.cpp table/assumptions.cpp table/columns.cpp
    table/layout.cpp table/part.cpp table/reader.cpp table/sample.cpp table/text_part.cpp
    table/evidence.cpp table/picker.cpp npz_text.cpp
    embedding/file.cpp embedding/npz.cpp embedding/parquet_reader.cpp embedding/parquet_writer.cpp
    embedding/merge.cpp embedding/shards.cpp embedding/text.cpp table/arrow_stream.cpp zip_writer.cpp
  PUBLIC nearhop::graph
  PRIVATE libzip::zip ZLIB::ZLIB nearhop_xxhash nlohmann_json::nlohmann_json)
