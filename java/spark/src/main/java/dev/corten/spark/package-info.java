/** Text embeddings and exact similarity joins over Spark's DataFrames. */
package dev.corten.spark;
