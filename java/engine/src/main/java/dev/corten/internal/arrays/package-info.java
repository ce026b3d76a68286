/**
 * The arrays, their methods by family, and the calls that run natives on them, plain, traced or
 * recorded.
 */
package dev.corten.internal.arrays;
